"""The config that a run leaves in its work dir."""

import copy
from pathlib import Path

from mmengine.config import Config

from hpm_mm.compat.config_text import config_text
from hpm_mm.engine.backups import write_keeping_older


def save_config(cfg: Config, path: Path) -> Path | None:
    """Write the run's settings, but not how it was launched.

    A different older file is kept under another name, which is returned.
    """
    cfg = copy.deepcopy(cfg)
    cfg.pop('launcher', None)
    if cfg.get('resume'):
        cfg.resume, cfg.load_from = False, None
    return write_keeping_older(path, config_text(cfg))
