"""`hpm finetune`: from a checkpoint and labelled images to a classifier, detector or segmenter."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from hpm_mm.apis import front_door, recipe
from hpm_mm.apis.configs import load_config
from hpm_mm.apis.following import LOADERS, following_backbone, set_where_present
from hpm_mm.apis.overrides import apply_options
from hpm_mm.apis.request import CONFIG_KEYS, Request, require_gpus
from hpm_mm.apis.tasks import TASKS, Task
from hpm_mm.apis.trial import Trial
from hpm_mm.apis.work_dirs import choose_work_dir
from hpm_mm.checkpoints import latest_checkpoint
from hpm_mm.datasets import HPMCocoFolder
from hpm_mm.datasets.images import COLOR_CHANNELS
from hpm_mm.engine.hooks.results import METRICS_NAME, PICTURE_DIR
from hpm_mm.errors import UsageError, config_mistakes, require_flag, some_of
from hpm_mm.models.backbone import ARCHS, as_sides, resolve_arch


def finetune(
    task: str,
    checkpoint: str | os.PathLike[str],
    data: str | os.PathLike[str],
    *,
    img_size: int | tuple[int, int] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    gpus: int | None = None,
    seed: int | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Train on the labelled images in `data`, and return the work dir, with its `metrics.json`.

    The arguments are the command's; `task` is 'classify', 'probe', 'detect' or 'segment'.
    """
    require_flag('resume', resume)
    if task not in TASKS:
        raise UsageError(f'The task must be one of {", ".join(TASKS)}, not {task!r}.')
    options, folder = dict(cfg_options or {}), front_door.real_path('DATA', data)
    work_dir = work_dir or options.pop('work_dir', None)
    request = Request(
        checkpoint=front_door.source_of(checkpoint, resume),
        data=folder,
        img_size=img_size,
        epochs=epochs,
        batch_size=batch_size,
        gpus=gpus,
        seed=seed,
        cfg_options=options,
    )
    name, config_name = f'{Path(folder).name}-{task}', f'hpm_{task}.py'
    work_dir = work_dir or choose_work_dir(name, config_name, folder, request, resume)
    work_dir = Path(work_dir).expanduser()

    new_config = partial(_new_config, TASKS[task])
    front_door.start_or_resume(request, work_dir / config_name, resume, new_config)
    print(f'Checkpoint  {latest_checkpoint(work_dir)}\nConfig      {work_dir / config_name}')
    if (metrics := work_dir / METRICS_NAME).is_file():
        print(f'Pictures    {work_dir / PICTURE_DIR}\nMetrics     {metrics}')
        for metric, value in json.loads(metrics.read_bytes()).items():
            print(f'            {metric} {value:.4g}')
    return work_dir


def _new_config(task: Task, request: Request) -> tuple[Config, Trial]:
    """Choose all that the request leaves open. `cfg_options` win over any choice."""
    source, header = front_door.read_start(request.checkpoint or '', request, encoder_only=True)
    settings = header['model']
    encoder = settings['backbone']
    arch, pretrained_size = resolve_arch(encoder['arch']), as_sides(encoder['img_size'])

    cfg = load_config(task.configs[arch['num_layers'] >= ARCHS['large']['num_layers']])
    paper = recipe.count_epochs(cfg)
    cfg.merge_from_dict({f'{loader}.dataset.data_root': request.data for loader in LOADERS})
    for key in ('mean', 'std'):
        values = settings['data_preprocessor'][key]
        cfg.model.data_preprocessor[key] = values * (COLOR_CHANNELS // len(values))
    set_where_present(cfg, {'model.backbone.pretrain_size': pretrained_size})
    with following_backbone(cfg):
        cfg.model.backbone.arch = arch
        cfg.model.backbone.update(img_size=pretrained_size, patch_size=encoder['patch_size'])
    with following_backbone(cfg):
        asked = request.as_options() | {CONFIG_KEYS['checkpoint']: source}
        cfg.merge_from_dict(front_door.FRONT_DOOR_OPTIONS | asked)
    # A step's number in a pipeline is that in the saved config, so those options come last.
    options = request.cfg_options
    apply_options(cfg, {key: value for key, value in options.items() if '.pipeline' not in key})
    require_gpus(cfg.num_processes)
    if cfg.load_from:
        print(f'Weights     all from {cfg.load_from}; the checkpoint gives only the architecture')

    datasets = _read_data(cfg)
    # What the datasets made of their options now holds for every split.
    taken = tuple(f'train_dataloader.dataset.{name}' for name in datasets[0].settings)
    request = replace(request, cfg_options={k: v for k, v in options.items() if k not in taken})
    with following_backbone(cfg):
        cfg.model.backbone.img_size = request.cfg_options.get(
            CONFIG_KEYS['img_size'],
            request.img_size or task.img_size(pretrained_size, encoder['patch_size'], datasets[0]),
        )
    task.fit_model(cfg, arch['embed_dims'], datasets)
    return cfg, recipe.fit(cfg, task, paper, request, datasets[0])


def _read_data(cfg: Config) -> list[Any]:
    """The datasets for training and validation. Their classes go into the config."""
    if not cfg.val_dataloader:
        raise UsageError('`hpm finetune` needs its validation. Use `hpm train --no-validate`.')
    with config_mistakes():
        train = DATASETS.build(dict(cfg.train_dataloader.dataset, pipeline=[]))
        # A labelling tool may list in each COCO file only the classes that occur in it.
        known = {} if isinstance(train, HPMCocoFolder) else train.settings
        val = DATASETS.build(dict(cfg.val_dataloader.dataset, **known, pipeline=[]))
    if unseen := [name for name in val.classes if name not in train.classes]:
        print(f'Only the validation data has the classes {", ".join(unseen)}.')
        train.classes += unseen
    train.check_files()
    val.check_files()

    cfg.train_dataloader.dataset.update(train.settings)
    cfg.val_dataloader.dataset.update(train.settings)
    cfg.test_dataloader.dataset = cfg.val_dataloader.dataset.copy()
    names = some_of(train.classes, 5)
    print(f'Classes     {len(train.classes)} ({names}), scored on {len(val):,} images')
    for dataset in (train, val):
        for note in dataset.notes:
            print(f'{dataset.split.capitalize():12}{note}')
    return [train, val]
