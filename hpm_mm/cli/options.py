"""The parser, and the options that several commands share."""

import argparse
import re
from typing import Any, NoReturn

from hpm_mm.compat.config_text import parse_option_value
from hpm_mm.errors import did_you_mean
from hpm_mm.models.backbone import ARCHS


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, and guesses at a misspelt option."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            word = next((word for word in unknown if word.startswith('-')), unknown[0])
            guess = did_you_mean(word.partition('=')[0], self._option_string_actions)
            self.error(f'unknown argument {word}.{guess}')
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f'hpm: error: {message} (see `{self.prog} --help`)\n')


def image_size(text: str) -> int | tuple[int, int]:
    if not (match := re.fullmatch(r'(\d+)(?:[xX](\d+))?', text)):
        raise argparse.ArgumentTypeError(f'{text!r} is not a size such as 224 or 128x256')
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def config_option(text: str) -> tuple[str, object]:
    key, equals, value = text.partition('=')
    if not (key and equals):
        raise argparse.ArgumentTypeError(f'{text!r} is not of the form KEY=VALUE')
    try:
        return key, parse_option_value(key, value)
    except AssertionError:
        raise argparse.ArgumentTypeError(f'{text!r} has unbalanced brackets') from None


def add_checkpoint(parser: argparse.ArgumentParser, kind: str = 'a pre-training') -> None:
    description = f'{kind} checkpoint: a file, work dir, release, URL, zoo name or Hugging Face id'
    parser.add_argument('checkpoint', metavar='CHECKPOINT', help=description)


def add_model_options(parser: argparse.ArgumentParser, default_size: str) -> None:
    add = parser.add_argument
    add('--model', choices=ARCHS, help='the size of the ViT (default: base on a GPU, else tiny)')
    add('--img-size', type=image_size, metavar='N|HxW', help=f'default: {default_size}')
    add('--patch-size', type=int, metavar='N', help='default: 16, or less for a grid of 8x8')


def add_run_options(
    parser: argparse.ArgumentParser, default_epochs: str, with_seed: bool = True
) -> None:
    add = parser.add_argument
    add('--epochs', type=int, metavar='N', help=f'default: {default_epochs}')
    add('--batch-size', type=int, metavar='N', help='the total over all GPUs (default: fitted)')
    add_gpus(parser)
    if with_seed:
        add('--seed', type=int, metavar='N', help='default: 0')
    add('--work-dir', metavar='DIR', help='default: a new folder under work_dirs')
    add('--resume', action='store_true', help='continue from the latest checkpoint')
    add_cfg_options(parser)


def add_gpus(parser: argparse.ArgumentParser) -> None:
    description = 'default: 1; without GPUs, that many CPU processes'
    parser.add_argument('--gpus', type=int, metavar='N', help=description)


def add_launcher(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    add('--local-rank', '--local_rank', type=int, default=0, metavar='N', help='set by launchers')


def add_cfg_options(parser: argparse.ArgumentParser, description: str = '') -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        type=config_option,
        metavar='KEY=VALUE',
        help=description
        or "override the config, as in model.head.norm_pix=True 'model.masking.hard_share=(0,1)'",
    )
