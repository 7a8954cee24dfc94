"""What a work dir knows about one of its checkpoints: the log, the scores and the losses."""

import json
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hpm_mm.checkpoints import latest_checkpoint
from hpm_mm.engine.hooks.results import METRICS_NAME
from hpm_mm.errors import UsageError

# The other lines describe the machine, and name its files.
PROGRESS_LINE = re.compile(r'.* - INFO - (Epoch|Iter)\((train|val)\) ')
NOT_SCORES = {'step', 'time', 'data_time', 'memory'}


class Record(NamedTuple):
    log: str
    results: dict[str, float]
    losses: dict[str, float]


def read_record(path: Path, meta: dict[str, Any], config: dict[str, Any]) -> Record:
    """Empty unless the checkpoint `path` lies in the work dir of the run that wrote it."""
    logs = sorted(path.parent.glob('[0-9]*_[0-9]*/[0-9]*_[0-9]*.log'))
    logs = [log for log in logs if log.stem == log.parent.name]  # the first rank's
    if not any(str(meta.get('experiment_name')).endswith(log.stem) for log in logs):
        return Record('', {}, {})
    lines = [line for log in logs for line in _lines(log) if PROGRESS_LINE.match(line)]

    by_epoch = config.get('default_hooks', {}).get('logger', {}).get('log_metric_by_epoch', True)
    results, losses = {}, {}
    for log in logs:
        for entry in _entries(log.parent / 'vis_data' / 'scalars.json'):
            if 'loss' in entry and entry['step'] <= meta['iter']:
                losses = {key: value for key, value in entry.items() if key.startswith('loss')}
            elif 'loss' not in entry and entry['step'] == meta['epoch' if by_epoch else 'iter']:
                results = {key: value for key, value in entry.items() if key not in NOT_SCORES}
    results |= _final_metrics(path)
    return Record(''.join(f'{line}\n' for line in lines), _numbers(results), _numbers(losses))


def _final_metrics(path: Path) -> dict[str, Any]:
    """`metrics.json` scores the latest checkpoint, unless that is newer than it."""
    file, latest = path.with_name(METRICS_NAME), latest_checkpoint(path.parent)
    is_latest = latest is not None and latest.samefile(path)
    if not (is_latest and file.is_file() and file.stat().st_mtime >= path.stat().st_mtime):
        return {}
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError) as error:
        raise UsageError(f'{file} is not a JSON object of metrics: {error}') from error


def _lines(path: Path) -> list[str]:
    return path.read_text('utf-8', errors='replace').splitlines() if path.is_file() else []


def _entries(path: Path) -> list[dict[str, Any]]:
    entries = []
    for line in _lines(path):
        with suppress(ValueError):  # a killed run may leave half a line
            entries.append(json.loads(line))
    return entries


def _numbers(values: dict[str, Any]) -> dict[str, float]:
    return {k: v for k, v in values.items() if isinstance(v, int | float) and math.isfinite(v)}
