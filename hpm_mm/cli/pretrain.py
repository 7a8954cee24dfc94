"""Pre-train on a folder of images."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.cli.options import add_cfg_options, image_size
from hpm_mm.models.backbone import ARCHS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('images', nargs='?', metavar='IMAGES', help='a folder, flat or nested (default: a demo)')
    add('--model', choices=ARCHS, help='the size of the ViT (default: base on a GPU, else tiny)')
    add('--img-size', type=image_size, metavar='N|HxW', help='the input size (default: 224)')
    add('--patch-size', type=int, metavar='N', help='default: 16, or less for a grid of 8x8')
    add('--epochs', type=int, metavar='N', help='default: 200')
    add('--batch-size', type=int, metavar='N', help='the total over all GPUs (default: fitted)')
    add('--gpus', type=int, metavar='N', help='default: 1; without GPUs, that many CPU processes')
    add('--seed', type=int, metavar='N', help='default: 0')
    add('--work-dir', metavar='DIR', help='default: a new folder under work_dirs')
    add('--resume', action='store_true', help='continue from the latest checkpoint')
    add_cfg_options(parser)


def run(cfg_options: list[tuple[str, object]], **arguments: Any) -> None:
    apis.pretrain(**arguments, cfg_options=dict(cfg_options))
