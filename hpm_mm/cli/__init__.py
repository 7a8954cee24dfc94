"""The `hpm` command: argument parsing only, a file for each subcommand."""

import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from hpm_mm.cli import config, export, finetune, knn, pretrain, publish, test, train, visualize
from hpm_mm.cli.options import Parser
from hpm_mm.errors import CheckpointWarning, UsageError
from hpm_mm.version import __version__

COMMANDS = {
    'pretrain': pretrain,
    'finetune': finetune,
    'knn': knn,
    'visualize': visualize,
    'export': export,
    'publish': publish,
    'config': config,
    'train': train,
    'test': test,
}
INTERRUPTED_STATUS = 130
_format_with_source = warnings.formatwarning


def _format_warning(message: Any, category: type[Warning], *where: Any) -> str:
    if category is CheckpointWarning:
        return f'hpm: warning: {message}\n'
    return _format_with_source(message, category, *where)


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(prog='hpm', description='Hard Patches Mining: masked image pre-training.')
    parser.add_argument('--version', action='version', version=f'hpm_mm {__version__}')
    commands = parser.add_subparsers(dest='command', metavar='COMMAND', required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    arguments = vars(parser.parse_args(argv))

    warnings.formatwarning = _format_warning  # type: ignore[assignment]
    try:
        COMMANDS[arguments.pop('command')].run(**arguments)
    except (UsageError, OSError) as error:
        if os.environ.get('HPM_TRACEBACK'):
            raise
        # An error from a loader worker arrives with that worker's traceback in its text.
        message = re.split(r'\nhpm_mm\.[\w.]+Error: ', str(error))[-1]
        sys.exit(f'hpm: error: {message.strip()}')
    except ModuleNotFoundError as error:
        sys.exit(f'hpm: error: this needs {error.name}, which is not installed. Add it with pip.')
    except torch.cuda.OutOfMemoryError:
        sys.exit(
            'hpm: error: the GPU is out of memory. With --cfg-options, lower '
            'train_dataloader.batch_size and raise optim_wrapper.accumulative_counts to match.'
        )
    except KeyboardInterrupt:
        print('\nhpm: interrupted. --resume continues from the last checkpoint.', file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
