"""Train a classifier, a linear probe, a detector or a segmenter on labelled images."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.apis.tasks import TASKS
from hpm_mm.cli.options import add_checkpoint, add_run_options, image_size


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('task', choices=TASKS, help='probe trains only a linear layer')
    add_checkpoint(parser)
    add(
        'data',
        metavar='DATA',
        help='a folder with a train and a val split, each as class folders (classify, probe), '
        'with a COCO annotation file (detect), or with label maps (segment)',
    )
    add('--img-size', type=image_size, metavar='N|HxW', help='the input size (default: fitted)')
    add_run_options(parser, default_epochs='fitted')


def run(**arguments: Any) -> None:
    apis.finetune(**arguments)
