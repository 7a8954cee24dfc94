"""Score a checkpoint's features by k-nearest-neighbour classification."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.cli.options import add_checkpoint, add_gpus


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_checkpoint(parser)
    add('data', metavar='DATA', help='a folder with class folders under train/ and val/')
    add('--work-dir', metavar='DIR', help='default: a new folder under work_dirs')
    add_gpus(parser)


def run(**arguments: Any) -> None:
    apis.knn(**arguments)
