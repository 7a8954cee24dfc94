"""Evaluate a fine-tuned checkpoint on its config's test data."""

import os
from argparse import ArgumentParser

from hpm_mm import apis
from hpm_mm.cli.options import add_cfg_options, add_checkpoint, add_launcher


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('config', metavar='CONFIG', help='a config file, or a name that `hpm config` lists')
    add_checkpoint(parser, 'a fine-tuned')
    add('--work-dir', metavar='DIR', help="default: test/ in the config's run")
    add('--out', metavar='FILE.pkl', help='write the predictions here')
    add(
        '--show-dir', metavar='DIR', help='for the pictures (default: predictions/ in the work dir)'
    )
    add('--amp', action='store_true', help='use mixed precision')
    add('--no-pin-memory', action='store_true', help='load into pageable memory')
    add_cfg_options(parser)
    add_launcher(parser)


def run(
    config: str,
    checkpoint: str,
    work_dir: str | None,
    out: str | None,
    show_dir: str | None,
    amp: bool,
    no_pin_memory: bool,
    cfg_options: dict[str, object],
    launcher: str,
    local_rank: int,
) -> None:
    os.environ.setdefault('LOCAL_RANK', str(local_rank))
    flags = [
        (amp, 'test_cfg.fp16', True),
        (no_pin_memory, 'test_dataloader.pin_memory', False),
        (show_dir, 'default_hooks.results.picture_dir', show_dir),
    ]
    options = {key: value for is_given, key, value in flags if is_given} | cfg_options
    apis.evaluate(
        config,
        checkpoint,
        work_dir=work_dir,
        predictions=out,
        launcher=launcher,
        cfg_options=options,
    )
