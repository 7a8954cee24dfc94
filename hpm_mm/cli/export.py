"""Write a checkpoint's encoder for timm, transformers, mmseg or ViTDet."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.checkpoints.exports import FORMATS
from hpm_mm.cli.options import add_cfg_options, add_checkpoint, image_size


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_checkpoint(parser)
    add('out', metavar='OUT', help='a new folder; for mmseg and vitdet, a .pth file')
    add('--to', required=True, choices=FORMATS)
    add('--img-size', type=image_size, metavar='N|HxW', help="default: the checkpoint's")
    add('--teacher', action='store_true', help="take the teacher's encoder, not the student's")
    add_cfg_options(parser, 'what a foreign file does not record, such as its number of heads')


def run(**arguments: Any) -> None:
    apis.export(**arguments)
