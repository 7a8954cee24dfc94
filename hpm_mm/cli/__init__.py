"""The `hpm` command: argument parsing only, a file for each subcommand."""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from hpm_mm.cli import (
    benchmark,
    compare,
    config,
    export,
    finetune,
    knn,
    pretrain,
    publish,
    test,
    train,
    visualize,
)
from hpm_mm.cli.failures import explain
from hpm_mm.cli.options import Parser
from hpm_mm.errors import CheckpointWarning, DataWarning, RunStopped
from hpm_mm.version import __version__

COMMANDS = {
    'pretrain': pretrain,
    'finetune': finetune,
    'knn': knn,
    'compare': compare,
    'visualize': visualize,
    'export': export,
    'publish': publish,
    'config': config,
    'train': train,
    'test': test,
    'benchmark': benchmark,
}
SIGNAL_STATUS = 128
_format_with_source = warnings.formatwarning


def _format_warning(message: Any, category: type[Warning], *where: Any) -> str:
    if category in (CheckpointWarning, DataWarning):
        return f'hpm: warning: {message}\n'
    return _format_with_source(message, category, *where)


def build_parser() -> Parser:
    parser = Parser(prog='hpm', description='Hard Patches Mining: masked image pre-training.')
    parser.add_argument('--version', action='version', version=f'hpm_mm {__version__}')
    commands = parser.add_subparsers(dest='command', metavar='COMMAND', required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:  # the process is ours
        gc.freeze()  # no later collection, nor the one at exit, need go through the modules again
    arguments = vars(build_parser().parse_args(argv))
    if 'cfg_options' in arguments:
        arguments['cfg_options'] = dict(arguments['cfg_options'])

    warnings.formatwarning = _format_warning  # type: ignore[assignment]
    logging.raiseExceptions = False  # on a full disk, each line of the log would print a traceback
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name need not be text
        sys.stdout.reconfigure(errors='backslashreplace')
    try:
        COMMANDS[arguments.pop('command')].run(**arguments)
    except RunStopped as stop:
        if stop.checkpoint:
            print(f'hpm: stopped. --resume continues from {stop.checkpoint}.', file=sys.stderr)
        sys.exit(SIGNAL_STATUS + stop.signal_number)
    except KeyboardInterrupt:
        print('\nhpm: interrupted. --resume continues from the last checkpoint.', file=sys.stderr)
        sys.exit(SIGNAL_STATUS + signal.SIGINT)
    except Exception as error:
        if os.environ.get('HPM_TRACEBACK') or not (message := explain(error)):
            raise
        sys.exit(f'hpm: error: {message}')
