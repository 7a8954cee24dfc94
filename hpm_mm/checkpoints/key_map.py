"""Parameter names of another layout against ours: one table, read in either direction."""

import re
from collections.abc import Iterable, Sequence

NamePair = tuple[str, str]


class KeyMap:
    """Pairs of (their name, our name), each a parameter or a module. `#` is a block's number."""

    def __init__(self, pairs: Sequence[NamePair]) -> None:
        self.pairs = pairs

    def to_ours(self, key: str) -> str | None:
        return _rename(key, self.pairs)

    def to_theirs(self, key: str) -> str | None:
        return _rename(key, ((ours, theirs) for theirs, ours in self.pairs))


def _rename(key: str, pairs: Iterable[NamePair]) -> str | None:
    for old, new in pairs:
        pattern = re.escape(old).replace(r'\#', r'(\d+)') + r'(?=$|\.)'
        if match := re.match(pattern, key):
            return new.replace('#', ''.join(match.groups())) + key[match.end() :]
    return None
