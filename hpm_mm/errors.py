"""A user's mistakes, told apart from ours: the command line prints these without a traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class UsageError(ValueError):
    """Bad input. The message names the cause and the fix."""


class CheckpointWarning(UserWarning):
    """A checkpoint does not record something, and we had to assume it."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    matches = get_close_matches(word, list(known), n=1)
    return f' Did you mean {matches[0]}?' if matches else ''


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
