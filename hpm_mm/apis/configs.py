"""Finding, reading and overriding configs."""

import inspect
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from hpm_mm.errors import UsageError, config_mistakes, did_you_mean

_PACKAGE_DIR = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout has them beside it.
_SHIPPED_DIR = _PACKAGE_DIR / '.mim' / 'configs'
CONFIG_DIR = _SHIPPED_DIR if _SHIPPED_DIR.is_dir() else _PACKAGE_DIR.parent / 'configs'

RUNNER_KEYS = {
    *inspect.signature(Runner).parameters,
    *('activation_checkpointing', 'compile', 'console_log_level', 'custom_imports'),
    *('find_unused_parameters', 'model_wrapper_cfg', 'num_processes', 'runner_type', 'sync_bn'),
}
# The runner ignores an unknown key at these places. Elsewhere, a constructor refuses it.
OPEN_SECTIONS = {
    '': RUNNER_KEYS,
    'auto_scale_lr': {'base_batch_size', 'enable'},
    'env_cfg': {'cudnn_benchmark', 'dist_cfg', 'mp_cfg', 'resource_limit'},
}


def list_configs() -> dict[str, Path]:
    """The shipped configs, by name."""
    paths = sorted(CONFIG_DIR.rglob('*.py'))
    return {path.stem: path for path in paths if '_base_' not in path.relative_to(CONFIG_DIR).parts}


def load_config(source: str | os.PathLike[str]) -> Config:
    """Read a config file, or a shipped config by its name."""
    path, shipped = Path(source).expanduser(), list_configs()
    if not path.is_file():
        if str(source) not in shipped:
            raise UsageError(
                f'{source} is neither a config file nor one of the names that `hpm config` lists.'
                f'{did_you_mean(path.stem, shipped)}'
            )
        path = shipped[str(source)]
    try:
        return Config.fromfile(path)
    except Exception as error:  # a config is the user's own program
        raise UsageError(f'The config {path} cannot be read: {error!r}') from error


def apply_options(cfg: Config, options: Mapping[str, Any] | None) -> None:
    """Merge `{'dotted.key': value}` into `cfg`, refusing keys that would have no effect."""
    for key in options or {}:
        for section, known in OPEN_SECTIONS.items():
            prefix, present = (f'{section}.', cfg.get(section) or {}) if section else ('', cfg)
            name = key.removeprefix(prefix).partition('.')[0]
            if key.startswith(prefix) and name not in known and name not in present:
                raise UsageError(f'The config has no key {key}.{_suggest(key, cfg)}')
    with config_mistakes():
        cfg.merge_from_dict(dict(options or {}))


def _suggest(key: str, cfg: Config) -> str:
    keys = list(_dotted_keys(cfg.to_dict()))
    deeper = [known for known in keys if known.endswith(f'.{key}')]
    return did_you_mean(deeper[0] if deeper else key, [*keys, *RUNNER_KEYS])


def _dotted_keys(section: dict[str, Any], prefix: str = '') -> Iterator[str]:
    for name, value in section.items():
        yield f'{prefix}{name}'
        if isinstance(value, dict):
            yield from _dotted_keys(value, f'{prefix}{name}.')
