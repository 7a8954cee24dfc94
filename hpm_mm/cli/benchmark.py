"""Measure speed and memory beside the peers."""

from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from hpm_mm.apis.benchmarking import WORKS, benchmark
from hpm_mm.engine.precision import PRECISIONS
from hpm_mm.models.backbone import ARCHS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('works', nargs='*', metavar='WORK', help=f'of {", ".join(WORKS)} (default: all)')
    add('--model', choices=ARCHS, default='base', help='default: base')
    add('--img-size', type=int, metavar='N', help='default: 224, and 1024 for detection')
    add('--batch-size', type=int, metavar='N', help='default: 16, or 128 on a GPU; detection 1, 2')
    add('--precision', choices=PRECISIONS, default='auto', help='for both sides')
    add('--compile', action=BooleanOptionalAction, dest='compile_blocks', help='default: on a GPU')
    add('--rounds', type=int, default=7, metavar='N', help='timed turns for each (default: 7)')
    add('--images', metavar='DIR', help='JPEGs for `loading` (default: made from demo photos)')
    add('--large-images', metavar='DIR', help='the same for `loading-large`')


def run(**arguments: Any) -> None:
    benchmark(**arguments)
