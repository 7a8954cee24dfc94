"""What a release may call a place: no path of this machine, no user's name and no secret."""

import getpass
import re
from contextlib import suppress
from pathlib import Path, PurePath

# These say nothing without their folder's name.
VAGUE_NAMES = re.compile(
    r'(epoch|iter)_\d+\.pth|model\.safetensors|pytorch_model\.bin'
    r'|train|training|val|valid|validation|test|images',
    re.IGNORECASE,
)


def without_secrets(text: str) -> str:
    """With the login and the query of any URL in it left out, since they may grant access."""
    return re.sub(r'(?<=://)[^/]*@|\?.*', '', text)


def short_name(path: PurePath) -> str:
    parts = [path.parent, path] if VAGUE_NAMES.fullmatch(path.name) else [path]
    return '/'.join(part.name for part in parts if _is_impersonal(part)) or 'unnamed'


def _is_impersonal(folder: PurePath) -> bool:
    personal = {'', '..', '~', Path.home().name}
    with suppress(KeyError, OSError):  # a container's user may have no name
        personal.add(getpass.getuser())
    return folder.name not in personal and folder.parent.name not in ('home', 'Users')
