"""The config that a run leaves in its work dir."""

import copy
import itertools
from pathlib import Path

from mmengine.config import Config

from hpm_mm.compat.config_text import config_text


def save_config(cfg: Config, path: Path) -> Path | None:
    """Write the run's settings, but not how it was launched.

    A different older file is kept under another name, which is returned.
    """
    cfg = copy.deepcopy(cfg)
    cfg.pop('launcher', None)
    if cfg.get('resume'):
        cfg.resume, cfg.load_from = False, None
    text = config_text(cfg).encode()

    path.parent.mkdir(parents=True, exist_ok=True)
    backup = None
    if path.exists() and path.read_bytes() != text:
        names = (path.with_name(f'{path.name}.{number}.bak') for number in itertools.count(1))
        backup = path.rename(next(name for name in names if not name.exists()))
    path.write_bytes(text)
    return backup
