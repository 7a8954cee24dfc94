"""Train a config, with the flags of mmpretrain's tools/train.py."""

import os
from argparse import ArgumentParser

from hpm_mm import apis
from hpm_mm.cli.options import add_cfg_options, add_launcher

# Each flag is short for some --cfg-options.
FLAGS: dict[str, tuple[str, dict[str, object]]] = {
    'amp': ('use mixed precision where the device has it', {'optim_wrapper.precision': 'auto'}),
    'auto-scale-lr': ('scale the rate with the total batch', {'auto_scale_lr.enable': True}),
    'no-validate': (
        'skip validation',
        dict.fromkeys(['val_cfg', 'val_dataloader', 'val_evaluator']),
    ),
    'no-pin-memory': ('load into pageable memory', {'train_dataloader.pin_memory': False}),
    'no-persistent-workers': (
        'restart the loader workers in each epoch',
        {'train_dataloader.persistent_workers': False},
    ),
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('config', metavar='CONFIG', help='a config file, or a name that `hpm config` lists')
    add('--work-dir', metavar='DIR', help="default: the config's, or work_dirs/ and its name")
    add('--resume', nargs='?', const='auto', metavar='PATH', help='default: the latest checkpoint')
    for name, (description, options) in FLAGS.items():
        add(f'--{name}', dest='flags', action='append_const', const=options, help=description)
    add_cfg_options(parser)
    add_launcher(parser)


def run(
    config: str,
    work_dir: str | None,
    resume: str | None,
    flags: list[dict[str, object]] | None,
    cfg_options: dict[str, object],
    launcher: str,
    local_rank: int,
) -> None:
    os.environ.setdefault('LOCAL_RANK', str(local_rank))
    options = {key: value for flag in flags or [] for key, value in flag.items()}
    apis.train(
        config,
        work_dir=work_dir,
        resume=True if resume == 'auto' else resume or False,
        launcher=launcher,
        cfg_options={**options, **cfg_options},
    )
