"""The `hpm` command: argument parsing only, a file for each subcommand."""

import os
import re
import sys
from collections.abc import Sequence

import torch

from hpm_mm.cli import config, finetune, knn, pretrain, test, train, visualize
from hpm_mm.cli.options import Parser
from hpm_mm.errors import UsageError
from hpm_mm.version import __version__

COMMANDS = {
    'pretrain': pretrain,
    'finetune': finetune,
    'knn': knn,
    'visualize': visualize,
    'config': config,
    'train': train,
    'test': test,
}
INTERRUPTED_STATUS = 130


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(prog='hpm', description='Hard Patches Mining: masked image pre-training.')
    parser.add_argument('--version', action='version', version=f'hpm_mm {__version__}')
    commands = parser.add_subparsers(dest='command', metavar='COMMAND', required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    arguments = vars(parser.parse_args(argv))

    try:
        COMMANDS[arguments.pop('command')].run(**arguments)
    except (UsageError, OSError) as error:
        if os.environ.get('HPM_TRACEBACK'):
            raise
        # An error from a loader worker arrives with that worker's traceback in its text.
        message = re.split(r'\nhpm_mm\.[\w.]+Error: ', str(error))[-1]
        sys.exit(f'hpm: error: {message.strip()}')
    except torch.cuda.OutOfMemoryError:
        sys.exit(
            'hpm: error: the GPU is out of memory. With --cfg-options, lower '
            'train_dataloader.batch_size and raise optim_wrapper.accumulative_counts to match.'
        )
    except KeyboardInterrupt:
        print('\nhpm: interrupted. --resume continues from the last checkpoint.', file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
