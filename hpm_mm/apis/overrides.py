"""`--cfg-options`, with the checks that mmengine's merge lacks."""

import inspect
import os
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from hpm_mm.apis.configs import import_modules
from hpm_mm.apis.following import LOADERS, following_backbone
from hpm_mm.errors import UsageError, config_mistakes, did_you_mean
from hpm_mm.models.backbone import ARCHS

RUNNER_KEYS = {
    *inspect.signature(Runner).parameters,
    *('activation_checkpointing', 'compile', 'compile_blocks', 'console_log_level'),
    *('custom_imports', 'find_unused_parameters', 'model_wrapper_cfg', 'num_processes'),
    *('runner_type', 'sync_bn'),
    'short_run',  # `hpm finetune` reads it
}
# An unknown key here is ignored, or fails late. Elsewhere, a constructor refuses it.
OPEN_SECTIONS = {
    '': RUNNER_KEYS,
    'auto_scale_lr': {'base_batch_size', 'enable'},
    'optim_wrapper.clip_grad': {
        'clip_value',
        'error_if_nonfinite',
        'foreach',
        'max_norm',
        'norm_type',
        'type',
    },
    'env_cfg': {'cudnn_benchmark', 'dist_cfg', 'mp_cfg', 'resource_limit'},
}

ARCH_KEY = 'model.backbone.arch'


def apply_options(cfg: Config, options: Mapping[str, Any] | None) -> None:
    """Merge `{'dotted.key': value}` into `cfg`, refusing what cannot be meant.

    A downstream model's heads and pipelines follow its backbone, where no option says otherwise.
    `data_root` stands for that of every loader.
    """
    options = dict(options or {})
    if 'data_root' in options and 'data_root' not in cfg:
        root = options.pop('data_root')
        options = {f'{name}.dataset.data_root': root for name in LOADERS if cfg.get(name)} | options
    with following_backbone(cfg):
        for key in [key for key in options if key.startswith('model.backbone')]:
            _apply_option(cfg, key, options.pop(key))
    for key, value in options.items():
        _apply_option(cfg, key, value)
    if any(key.startswith('custom_imports') for key in options):
        import_modules(cfg)


def value_at(section: Any, key: str) -> Any:
    """That of a dotted key, or None. A value on the way, as `arch='base'`, stands for its keys."""
    for name in key.split('.'):
        section = section.get(name) if isinstance(section, Mapping | Config) else section
    return section


def _apply_option(cfg: Config, key: str, value: Any) -> None:
    current = dict(_flatten(cfg.to_dict()))
    _check_key(key, current)
    _check_value(key, value, current.get(key))
    changes_shape = key.startswith(f'{ARCH_KEY}.') or (key == ARCH_KEY and isinstance(value, dict))
    if changes_shape and isinstance(name := current.get(ARCH_KEY), str):
        cfg.model.backbone.arch = dict(ARCHS.get(name, {}))
    with config_mistakes():
        cfg.merge_from_dict({key: os.fspath(value) if isinstance(value, os.PathLike) else value})


def _check_key(key: str, current: dict[str, Any]) -> None:
    for section, known in OPEN_SECTIONS.items():
        prefix = f'{section}.' if section else ''
        name = key.removeprefix(prefix).partition('.')[0]
        if key.startswith(prefix) and name not in known and prefix + name not in current:
            deeper = [other for other in current if other.endswith(f'.{key}')]
            guess = did_you_mean(deeper[0] if deeper else key, [*current, *RUNNER_KEYS])
            raise UsageError(f'The config has no key {key}.{guess}')


def _check_value(key: str, value: object, current: object) -> None:
    if isinstance(current, dict) and not isinstance(value, dict | list | None) and key != ARCH_KEY:
        raise UsageError(f'{key} is a section. Set one of its keys: {", ".join(current)}.')
    if isinstance(current, int | float) and isinstance(value, str):
        raise UsageError(f'{key} takes a value such as {current}, not the text {value!r}.')


def _flatten(section: dict[str, Any], prefix: str = '') -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        yield f'{prefix}{name}', value
        if isinstance(value, dict):
            yield from _flatten(value, f'{prefix}{name}.')
