"""Contenders take short turns, so that a machine's changing load falls on all alike.

Each has a process of its own: its peak memory is then its own, and so are its settings.
"""

import io
import multiprocessing
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from hpm_mm.errors import UsageError

WARM_UP_ROUNDS = 2  # they compile, and make the optimiser's state

# Called with the number of items done since the last call. It returns at the next turn.
EndTurn = Callable[[float], None]


@dataclass
class Contender:
    """`work` sets itself up, and then works without end."""

    name: str
    work: Callable[[EndTurn], None]
    multiply_adds: float | None = None  # that an item needs
    rates: list[float] = field(default_factory=list)  # items per second, in each round
    peak_bytes: int = 0


class _Over(BaseException):
    """Ends a contender's work, through whatever runs it."""


def race(contenders: Sequence[Contender], rounds: int) -> None:
    """Fill in each one's `rates` and `peak_bytes`."""
    context, lines = multiprocessing.get_context('spawn'), []
    with ExitStack() as stack:
        for contender in contenders:
            line, far_end = context.Pipe()
            process = context.Process(target=_take_turns, args=(contender.work, far_end))
            process.start()
            far_end.close()
            stack.callback(process.join)
            lines.append(stack.enter_context(line))
        for number in range(-WARM_UP_ROUNDS, rounds):
            for contender, line in zip(contenders, lines, strict=True):
                rate, contender.peak_bytes = _give_turn(contender.name, line)
                if number >= 0:
                    contender.rates.append(rate)


def _give_turn(name: str, line: Connection) -> tuple[float, int]:
    try:
        line.send(None)
        reply = line.recv()
    except (EOFError, ConnectionError):
        reply = 'Its process ended. If memory ran out, try a smaller --batch-size.'
    if isinstance(reply, str):
        raise UsageError(f'{name} failed. {reply}')
    return reply


def _take_turns(work: Callable[[EndTurn], None], line: Connection) -> None:
    start = 0.0

    def wait() -> float:
        try:
            line.recv()
        except (EOFError, ConnectionError):
            raise _Over from None
        return time.perf_counter()

    def end_turn(items: float) -> None:
        nonlocal start
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        line.send((items / (time.perf_counter() - start), _peak_bytes()))
        start = wait()

    multiprocessing.set_start_method(None, force=True)  # a loader's workers start as in any run
    # A runner's log goes to its file too.
    with suppress(_Over, KeyboardInterrupt, ConnectionError), redirect_stdout(io.StringIO()):
        try:
            start = wait()
            work(end_turn)
        except Exception as error:
            line.send(str(error) if isinstance(error, UsageError) else traceback.format_exc())


def _peak_bytes() -> int:
    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if sys.platform == 'linux':  # where getrusage starts from the parent's peak
        return 1024 * int(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])
    import resource  # which Windows lacks, and every command imports this file

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
