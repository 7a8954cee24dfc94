"""Compare HPM with MAE and with controls, on labelled images."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.cli.options import add_model_options, add_run_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('data', metavar='DATA', help='a folder with class folders under train/ and val/')
    add_model_options(parser, default_size="the images' own, up to 224")
    add('--seeds', type=int, default=3, metavar='N', help='runs of each variant (default: 3)')
    add('--max-images', type=int, metavar='N', help='how many are scored (default: 60000)')
    add_run_options(parser, '200; on a CPU, enough for 100,000 crops', with_seed=False)


def run(**arguments: Any) -> None:
    apis.compare(**arguments)
