"""What is known about a checkpoint beside its file: its run's log, its scores and its losses."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpm_mm.apis.neighbours import KNN_RECORD_NAME
from hpm_mm.checkpoints.download import sha256_of

# The other lines describe the machine, and name its files.
PROGRESS_LINE = re.compile(r'.* - INFO - (Epoch|Iter)\((train|val)\) ')
NOT_SCORES = {'step', 'time', 'data_time', 'memory'}


def read_log(path: Path, meta: dict[str, Any]) -> str:
    logs = _launch_logs(path, meta)
    if release := meta['hpm_mm'].get('release'):
        logs = [path.with_name(Path(f'{release["name"]}.log').name)]
    return ''.join(f'{line}\n' for log in logs for line in _lines(log) if PROGRESS_LINE.match(line))


def read_results(path: Path, meta: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """The checkpoint's `validation` scores, its last `losses`, and its `knn` scores by data set.

    `metrics.json` is no source: it does not say which weights it scored, or on what.
    """
    if release := meta['hpm_mm'].get('release'):
        return {key: release[key] for key in ('validation', 'losses', 'knn')}
    by_epoch = config.get('default_hooks', {}).get('logger', {}).get('log_metric_by_epoch', True)
    validation, losses = {}, {}
    for log in _launch_logs(path, meta):
        for entry in _objects(log.parent / 'vis_data' / 'scalars.json'):
            if 'loss' in entry and entry['step'] <= meta['iter']:
                losses = {key: value for key, value in entry.items() if key.startswith('loss')}
            elif 'iter' not in entry and entry['step'] == meta['epoch' if by_epoch else 'iter']:
                validation = {key: value for key, value in entry.items() if key not in NOT_SCORES}
    return dict(validation=_numbers(validation), losses=_numbers(losses), knn=_knn_scores(path))


def _launch_logs(path: Path, meta: dict[str, Any]) -> list[Path]:
    """None unless the checkpoint lies in the work dir of the run that wrote it."""
    logs = sorted(path.parent.glob('[0-9]*_[0-9]*/[0-9]*_[0-9]*.log'))
    logs = [log for log in logs if log.stem == log.parent.name]  # the first rank's
    return logs if any(str(meta.get('experiment_name')).endswith(log.stem) for log in logs) else []


def _knn_scores(path: Path) -> dict[str, dict[str, float]]:
    """From the run's work dir, and from those beside it."""
    files = sorted(path.absolute().parent.parent.glob(f'*/{KNN_RECORD_NAME}'))
    records = [record for file in files for record in _objects(file)]
    sha256 = records and sha256_of(path)
    return {each['data']: each['metrics'] for each in records if each.get('sha256') == sha256}


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text('utf-8', errors='replace').splitlines()
    return []


def _objects(path: Path) -> list[dict[str, Any]]:
    values = []
    for line in _lines(path):
        with suppress(ValueError):  # a killed run may leave half a line
            values.append(json.loads(line))
    return [value for value in values if isinstance(value, dict)]


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {k: v for k, v in values.items() if isinstance(v, int | float) and math.isfinite(v)}
