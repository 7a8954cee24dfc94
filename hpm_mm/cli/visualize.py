"""Draw each image's difficulty, mask and reconstruction."""

from argparse import ArgumentParser

from hpm_mm import apis
from hpm_mm.cli.options import add_checkpoint


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_checkpoint(parser)
    add('images', nargs='+', metavar='IMAGES', help='image files or folders')
    add('--out', required=True, metavar='DIR', help='where the panels go')
    add('--seed', type=int, default=0, metavar='N', help="for the mask's random part (default: 0)")
    add('--arrays', action='store_true', help='also save each difficulty map as an .npy file')


def run(checkpoint: str, images: list[str], out: str, seed: int, arrays: bool) -> None:
    panels = apis.visualize(checkpoint, images, out, seed, arrays)
    print(f'Drew {panels[0]}' if len(panels) == 1 else f'Drew {len(panels)} panels in {out}')
