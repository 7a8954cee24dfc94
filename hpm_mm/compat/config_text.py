"""mmengine 0.10 rewrites users' paths on their way through a config.

It expands `{{ ... }}` templates inside the string literals of a file that it wrote itself, and
its `--cfg-options` parser drops spaces and splits at commas. It also writes a dict's keys between
quotes without escaping them, so that a key could be code. This can go when all keep text.
"""

import re

from mmengine.config import Config, DictAction

from hpm_mm.errors import UsageError

PATH_KEYS = {
    'ann_file',
    'checkpoint',
    'data_root',
    'held_out_dir',
    'image_dir',
    'load_from',
    'out_dir',
    'picture_dir',
    'work_dir',
}


def config_text(cfg: Config) -> str:
    """Python source that `Config.fromfile` reads back to exactly `cfg`."""
    _require_plain_keys(cfg.to_dict())
    return cfg.pretty_text.replace('{{', r'{\x7b')


def _require_plain_keys(value: object) -> None:
    if isinstance(value, dict):
        for key in value:
            if isinstance(key, str) and re.search(r"['\\\r\n]", key):
                raise UsageError(f'A config cannot be saved with the key {key!r}.')
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            _require_plain_keys(item)


def parse_option_value(key: str, text: str) -> object:
    """The VALUE of a `KEY=VALUE` option, as mmengine reads it, except that a path stays whole."""
    if key.rpartition('.')[2] in PATH_KEYS and text != 'None':
        return text
    return DictAction._parse_iterable(text)
