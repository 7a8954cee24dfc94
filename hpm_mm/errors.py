"""A user's mistakes, told apart from ours: the command line prints these without a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message names the cause and the fix."""


class RunStopped(KeyboardInterrupt):
    """SIGTERM or Ctrl-C ended a run in good order. The first rank knows its `checkpoint`."""

    def __init__(self, signal_number: int, checkpoint: str | None) -> None:
        super().__init__(signal_number, checkpoint)
        self.signal_number, self.checkpoint = signal_number, checkpoint


class CheckpointWarning(UserWarning):
    """A checkpoint does not record something, and we had to assume it."""


class DataWarning(UserWarning):
    """Part of a folder cannot be used."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    matches = get_close_matches(word, list(known), n=1)
    return f' Did you mean {matches[0]}?' if matches else ''


def one_line(text: str) -> str:
    """Fit for any log, whatever a file's name holds: bytes that are no UTF-8, or a line break."""
    return ''.join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def some_of(names: Sequence[str], count: int) -> str:
    return ', '.join([*names[:count], *(['...'] if len(names) > count else [])])


def require_count(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 1:
        raise UsageError(f'{name} must be a whole number of at least 1, not {value!r}.')


def require_flag(name: str, value: object) -> None:
    """Refuse text such as 'off', which would count as true."""
    if value not in (True, False):
        raise UsageError(f'{name} must be True or False, not {value!r}.')


@contextmanager
def config_mistakes() -> Iterator[None]:
    """Blame the config for what constructors raise: a wrong key, type name or value."""
    try:
        yield
    except UsageError:
        raise
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        cause = error.args[0] if error.args else repr(error)
        raise UsageError(
            f'The config cannot be built: {cause}. Check the config file and --cfg-options.'
        ) from error
