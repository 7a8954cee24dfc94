"""Pre-train on a folder of images."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.cli.options import add_model_options, add_run_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('images', nargs='?', metavar='IMAGES', help='a folder, flat or nested (default: a demo)')
    add_model_options(parser, default_size='224')
    add('--init', metavar='CHECKPOINT', help='continue from weights, such as facebook/vit-mae-base')
    add('--fast', action='store_true', help='our recipe with a loss predictor of 2 blocks')
    add('--target', metavar='NAME', help='pixels (default), ema, dino, clip, or any ViT of timm')
    add('--knn', metavar='DATA', help='follow k-NN accuracy on these labelled images')
    add_run_options(parser, default_epochs='200')


def run(**arguments: Any) -> None:
    apis.pretrain(**arguments)
