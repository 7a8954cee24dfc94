"""In training, another image stands in for an unreadable file."""

import random
from collections.abc import Callable
from typing import Any

from hpm_mm.datasets.images import UnreadableImageError
from hpm_mm.errors import UsageError

MAX_BAD_IN_A_ROW = 50
PROBLEM_SEPARATOR = '\0'  # the one character that no path holds


def read_or_stand_in(
    read: Callable[[int], dict[str, Any]], index: int, length: int, rng: random.Random, root: str
) -> dict[str, Any]:
    """A sample, whose `skipped` names the files that were passed over on the way to it."""
    problems: list[str] = []
    while len(problems) < MAX_BAD_IN_A_ROW:
        try:
            return dict(read(index), skipped=PROBLEM_SEPARATOR.join(problems))
        except UnreadableImageError as error:
            problems.append(str(error))
            index = rng.randrange(length)
    raise mostly_unreadable(root, problems[0])


def mostly_unreadable(root: str, example: str) -> UsageError:
    return UsageError(f'Most files in {root} are unreadable. For one, {example}')
