"""A run's config without what is private: this machine's paths, and any account's secrets."""

import os
import re
from pathlib import PurePath
from typing import Any

from hpm_mm.apis.overrides import RUNNER_KEYS
from hpm_mm.checkpoints.lineage import Lineage
from hpm_mm.checkpoints.public_names import short_name, without_secrets
from hpm_mm.compat.config_text import PATH_KEYS

TOP_KEYS = RUNNER_KEYS | {'test_pipeline'}  # a user's own variables may hold anything
# Where a run wrote, and which services it reported to, say nothing about its model.
DROPPED_KEYS = {
    *('backend_args', 'experiment_name', 'launcher', 'out_dir', 'outfile_prefix', 'picture_dir'),
    *('save_dir', 'vis_backends', 'work_dir'),
}
SECRET_KEY = re.compile(r'secret|password|token|(api|_)key$', re.IGNORECASE)
LABEL_KEYS = {'classes', 'label_values'}  # a class may be called /m/01g317


def start_of(config: dict[str, Any]) -> str | None:
    """The checkpoint that a run of `config` starts from."""
    model = config.get('model', {})
    init_cfgs = [part.get('init_cfg') for part in (model, model.get('backbone', {}))]
    named = [each.get('checkpoint') for each in init_cfgs if isinstance(each, dict)]
    loaded = None if config.get('resume') else config.get('load_from')
    return next(filter(None, [loaded, *named]), None)


def public_config(config: dict[str, Any], lineage: Lineage) -> dict[str, Any]:
    """Data is expected in `data/` under its folder's name, and the start under its public name."""
    start = start_of(config) if lineage else None
    config = {key: value for key, value in config.items() if key in TOP_KEYS}
    if config.get('resume'):
        config.update(resume=False, load_from=None)

    def clean(value: Any, key: str = '', root: str = '') -> Any:
        if key in LABEL_KEYS:
            return value
        if isinstance(value, dict):
            root = value.get('data_root') or root
            return {k: clean(v, str(k), root) for k, v in value.items() if k not in DROPPED_KEYS}
        if isinstance(value, list | tuple):
            return type(value)(clean(item, key, root) for item in value)
        if not (value and isinstance(value, str)):
            return value
        return lineage[-1]['name'] if value == start else _public_text(value, key, root)

    return clean(config)


def _public_text(text: str, key: str, data_root: str) -> str | None:
    if SECRET_KEY.search(key):
        return None
    text = text.removeprefix('file://')
    if '://' in text:
        return without_secrets(text)
    path = PurePath(text)
    if key == 'data_root':
        return f'data/{short_name(path)}'
    if not (os.path.isabs(text) or text.startswith('~') or (key in PATH_KEYS and '..' in text)):
        return text
    is_inside = data_root and path.is_relative_to(data_root)
    return str(path.relative_to(data_root)) if is_inside else short_name(path)
