"""`hpm compare`: what HPM buys on a user's data, beside MAE and two controls."""

import glob
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpm_mm.apis import front_door
from hpm_mm.apis.comparing.plan import PLAN_NAME, Plan
from hpm_mm.apis.comparing.report import PLOT_NAME, TABLE_NAME, Results, means, write_report
from hpm_mm.apis.comparing.runs import Runs, folder_name
from hpm_mm.apis.comparing.variants import OWN_KEYS, RUN_ORDER, VARIANTS
from hpm_mm.apis.restarts import is_restart
from hpm_mm.apis.training import WORK_DIRS
from hpm_mm.apis.work_dirs import new_work_dir
from hpm_mm.checkpoints import latest_checkpoint
from hpm_mm.datasets import HPMClassFolders
from hpm_mm.engine.hooks.results import write_metrics
from hpm_mm.engine.ownership import holding
from hpm_mm.errors import UsageError, require_count, require_flag


def compare(
    data: str | os.PathLike[str],
    *,
    model: str | None = None,
    img_size: int | tuple[int, int] | None = None,
    patch_size: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    gpus: int | None = None,
    seeds: int = 3,
    max_images: int | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """Pre-train each variant on `data`'s `train`, and score it on its `val`.

    Returns the means over the seeds, as `metrics.json` has them: `hpm/probe`, `mae/knn`, ...
    """
    require_flag('resume', resume)
    require_count('--seeds', seeds)
    if max_images is not None:
        require_count('--max-images', max_images)
    options = dict(cfg_options or {})
    for key in options.keys() & OWN_KEYS:
        raise UsageError(f'The comparison sets {key} itself. Leave it out of --cfg-options.')
    data = front_door.real_path('DATA', data)
    images = HPMClassFolders(data, 'train')
    HPMClassFolders(data, 'val', images.classes)  # a fault in it shows now, and not after a run
    plan = Plan(data, model, img_size, patch_size, epochs, batch_size, max_images, options)

    resume = resume or is_restart()
    folder = Path(work_dir).expanduser() if work_dir else _default_work_dir(data, resume)
    with holding(folder):
        runs = Runs(_settled(plan, images, folder, resume), folder, images, gpus)
        queue = [(name, seed) for seed in range(seeds) for name in RUN_ORDER]
        for number, (name, seed) in enumerate(queue, start=1):
            if not runs.is_done(name, seed):
                print(f'\nRun {number} of {len(queue)}: {VARIANTS[name].label}, seed {seed}')
                runs.finish(name, seed)
                write_report(_finished(runs), folder)
        results = _finished(runs)
        write_metrics(folder, means(results))
        print(f'\n{write_report(results, folder)}')
    print(f'Table       {folder / TABLE_NAME}\nPlot        {folder / PLOT_NAME}')
    return means(results)


def _default_work_dir(data: str, resume: bool) -> Path:
    name = f'{Path(data).name}-compare'
    plans = WORK_DIRS.glob(f'{glob.escape(name)}*/{PLAN_NAME}') if resume else []
    own = [plan for plan in plans if json.loads(plan.read_bytes())['data'] == data]
    return max(own, key=os.path.getmtime).parent if own else new_work_dir(name)


def _settled(plan: Plan, images: HPMClassFolders, work_dir: Path, resume: bool) -> Plan:
    """The plan in `work_dir`. A new one replaces one that never got as far as a checkpoint."""
    has_plan = (work_dir / PLAN_NAME).exists()
    if has_plan and resume:
        return plan.as_saved_in(work_dir)
    if has_plan and latest_checkpoint(work_dir / folder_name('hpm', 0)):
        raise UsageError(
            f'{work_dir} already holds a comparison. Continue it with --resume, or choose another '
            f'--work-dir.'
        )
    if not has_plan and any(work_dir.iterdir()):
        raise UsageError(f'{work_dir} holds other files. Choose another --work-dir.')
    plan.complete(images)
    plan.save(work_dir)
    return plan


def _finished(runs: Runs) -> Results:
    return {name: results for name in VARIANTS if (results := runs.results(name))}
