"""Pre-train on a folder of images."""

from argparse import ArgumentParser
from typing import Any

from hpm_mm import apis
from hpm_mm.cli.options import add_run_options, image_size
from hpm_mm.models.backbone import ARCHS


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('images', nargs='?', metavar='IMAGES', help='a folder, flat or nested (default: a demo)')
    add('--model', choices=ARCHS, help='the size of the ViT (default: base on a GPU, else tiny)')
    add('--img-size', type=image_size, metavar='N|HxW', help='the input size (default: 224)')
    add('--patch-size', type=int, metavar='N', help='default: 16, or less for a grid of 8x8')
    add('--init', metavar='CHECKPOINT', help='continue from weights, such as facebook/vit-mae-base')
    add('--fast', action='store_true', help='our recipe with a loss predictor of 2 blocks')
    add('--target', metavar='NAME', help='pixels (default), ema, dino, clip, or any ViT of timm')
    add('--knn', metavar='DATA', help='follow k-NN accuracy on these labelled images')
    add_run_options(parser, default_epochs='200')


def run(cfg_options: list[tuple[str, object]], **arguments: Any) -> None:
    apis.pretrain(**arguments, cfg_options=dict(cfg_options))
