"""The figures by which a run is judged: sent to the visualizer, and kept across resumes."""

import json
import math
from contextlib import suppress
from pathlib import Path

from mmengine.dist import master_only
from mmengine.runner import Runner

HISTORY_NAME = 'history.jsonl'

Curves = dict[str, dict[int, float]]  # by name, then by iteration


@master_only
def keep(runner: Runner, step: int, values: dict[str, float]) -> None:
    finite = {name: value for name, value in values.items() if math.isfinite(value)}
    with Path(runner.work_dir, HISTORY_NAME).open('a') as file:
        print(json.dumps(dict(iter=step, **finite)), file=file)


@master_only
def report(runner: Runner, step: int, values: dict[str, float]) -> None:
    """To the history, the log, the progress bar and every backend of the visualizer."""
    keep(runner, step, values)
    # W&B ignores `step`, so its charts need the iteration as a value.
    runner.visualizer.add_scalars(dict(values, iter=step), step=step)
    figures = '  '.join(f'{name} {value:.3f}' for name, value in values.items())
    runner.logger.info(f'After {step} iterations: {figures}')
    news = runner.message_hub.get_info('news', {})
    runner.message_hub.update_info('news', news | values, resumed=False)


@master_only
def mark_start(runner: Runner) -> None:
    """What an earlier launch did beyond this iteration is about to be done again."""
    if runner.message_hub.get_info('news') is not None:  # another hook was first
        return
    runner.message_hub.update_info('news', {}, resumed=False)
    with Path(runner.work_dir, HISTORY_NAME).open('a') as file:
        # A killed run may have left half a line.
        print('\n' * bool(file.tell()) + json.dumps(dict(start=runner.iter)), file=file)


def read_history(work_dir: Path) -> Curves:
    curves: Curves = {}
    for line in (work_dir / HISTORY_NAME).read_bytes().splitlines():
        with suppress(ValueError):
            entry = json.loads(line)
            if (start := entry.pop('start', None)) is not None:
                curves = {
                    name: {step: value for step, value in curve.items() if step <= start}
                    for name, curve in (curves if start else {}).items()
                }
            step = entry.pop('iter', None)
            for name, value in entry.items():
                curves.setdefault(name, {})[step] = value
    return {name: curve for name, curve in curves.items() if curve}
