"""Finding and reading configs."""

import importlib
import os
from pathlib import Path

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from hpm_mm.checkpoints import zoo
from hpm_mm.errors import UsageError, did_you_mean

TOOLBOXES = {'mmdet': 'mmdet', 'mmseg': 'mmsegmentation ftfy regex'}  # and their pip packages

_PACKAGE_DIR = Path(__file__).parents[1]
# A wheel carries the configs inside the package; a checkout has them beside it.
_SHIPPED_DIR = _PACKAGE_DIR / '.mim' / 'configs'
CONFIG_DIR = _SHIPPED_DIR if _SHIPPED_DIR.is_dir() else _PACKAGE_DIR.parent / 'configs'


def list_configs() -> dict[str, Path]:
    """The shipped configs, by name."""
    paths = sorted(CONFIG_DIR.rglob('*.py'))
    return {path.stem: path for path in paths if '_base_' not in path.relative_to(CONFIG_DIR).parts}


def load_config(source: str | os.PathLike[str], with_imports: bool = True) -> Config:
    """Read a config, by path, by name or by its model's name in the zoo, with its imports."""
    path, shipped = Path(source).expanduser(), list_configs()
    if not path.is_file():
        if (entry := zoo.entries().get(str(source).lower())) and entry.config:
            shipped[str(source)] = Path(entry.config)
        if str(source) not in shipped:
            raise UsageError(
                f'{source} is neither a config file nor one of the names that `hpm config` lists.'
                f'{did_you_mean(path.stem, shipped)}'
            )
        path = shipped[str(source)]
    try:
        cfg = Config.fromfile(path, import_custom_modules=False)
    except Exception as error:  # a config is the user's own program
        raise UsageError(f'The config {path} cannot be read: {error!r}') from error
    if with_imports:
        import_modules(cfg)
    return cfg


def import_modules(cfg: Config) -> None:
    if (scope := cfg.get('default_scope')) in TOOLBOXES:
        try:
            importlib.import_module(f'{scope}.models')
        except ImportError as error:
            raise UsageError(
                f'This task needs {scope}, which cannot be imported ({error}). Install it with: '
                f'pip install {TOOLBOXES[scope]}'
            ) from error
    try:
        import_modules_from_strings(**cfg.get('custom_imports') or dict(imports=None))
    except Exception as error:  # and so is what it imports
        raise UsageError(
            f'A module in custom_imports cannot be imported: {error.__context__ or error!r}. '
            f'Install its package with pip, or add its folder to PYTHONPATH.'
        ) from error
