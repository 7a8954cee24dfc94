"""Turn a run into a release: weights, config, log, metafile and model card."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.cli.options import add_cfg_options, add_checkpoint


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_checkpoint(parser, 'a pre-training or fine-tuned')
    add('out_dir', metavar='OUT_DIR', help='a new or empty folder')
    add('--name', help='the name in the model zoo (default: from the model, the run and the data)')
    add('--url', help='the address of the folder from which you will serve the weights')
    add('--encoder-only', action='store_true', help='leave out the decoders')
    add('--teacher', action='store_true', help="take the teacher's weights, not the student's")
    add_cfg_options(parser, 'what a foreign file does not record, such as its number of heads')


def run(**arguments: Any) -> None:
    apis.publish(**arguments)
