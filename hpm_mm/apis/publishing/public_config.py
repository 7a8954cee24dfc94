"""A run's config without what is private: this machine's paths, and loggers' accounts."""

import os
from pathlib import PurePath
from typing import Any

from hpm_mm.checkpoints.download import is_url, without_secrets
from hpm_mm.checkpoints.lineage import Lineage
from hpm_mm.compat.config_text import PATH_KEYS

# Where a run wrote, and which services it reported to, say nothing about its model.
DROPPED_KEYS = {
    *('backend_args', 'experiment_name', 'launcher', 'out_dir', 'outfile_prefix', 'picture_dir'),
    *('save_dir', 'vis_backends', 'work_dir'),
}
LABEL_KEYS = {'classes', 'label_values'}  # a class may be called /m/01g317
SPLIT_FOLDERS = {'train', 'training', 'val', 'valid', 'validation', 'test', 'images'}


def public_config(config: dict[str, Any], lineage: Lineage) -> dict[str, Any]:
    """Data is expected in `data/` under its folder's name, and the start under its public name."""
    start = lineage[-1]['name'] if lineage else None
    if config.get('resume'):
        config = config | dict(resume=False, load_from=None)

    def clean(value: Any, key: str = '', root: str = '') -> Any:
        if key in LABEL_KEYS:
            return value
        if isinstance(value, dict):
            root = value.get('data_root') or root
            return {k: clean(v, k, root) for k, v in value.items() if k not in DROPPED_KEYS}
        if isinstance(value, list | tuple):
            return type(value)(clean(item, key, root) for item in value)
        if not (value and isinstance(value, str)):
            return value
        if key in ('checkpoint', 'load_from'):
            return start
        if is_url(value):
            return without_secrets(value)
        if key == 'data_root':
            return f'data/{_data_name(PurePath(value))}'
        return _inside(value, root) if _is_outside(value, key) else value

    return clean(config)


def _data_name(root: PurePath) -> str:
    is_split = root.name.lower() in SPLIT_FOLDERS
    return f'{root.parent.name}/{root.name}'.lstrip('/') if is_split else root.name or 'images'


def _is_outside(text: str, key: str) -> bool:
    return os.path.isabs(text) or text.startswith('~') or (key in PATH_KEYS and '..' in text)


def _inside(text: str, root: str) -> str:
    path = PurePath(text)
    return str(path.relative_to(root)) if root and path.is_relative_to(root) else path.name
