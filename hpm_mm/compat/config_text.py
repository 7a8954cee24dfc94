"""mmengine 0.10 rewrites users' paths on their way through a config.

It expands `{{ ... }}` templates inside the string literals of a file that it wrote itself, and
its `--cfg-options` parser drops spaces and splits at commas. This can go when both keep text.
"""

from mmengine.config import Config, DictAction

PATH_KEYS = {
    'ann_file',
    'checkpoint',
    'data_root',
    'image_dir',
    'load_from',
    'out_dir',
    'picture_dir',
    'work_dir',
}


def config_text(cfg: Config) -> str:
    """Python source that `Config.fromfile` reads back to exactly `cfg`."""
    return cfg.pretty_text.replace('{{', r'{\x7b')


def parse_option_value(key: str, text: str) -> object:
    """The VALUE of a `KEY=VALUE` option, as mmengine reads it, except that a path stays whole."""
    if key.rpartition('.')[2] in PATH_KEYS and text != 'None':
        return text
    return DictAction._parse_iterable(text)
