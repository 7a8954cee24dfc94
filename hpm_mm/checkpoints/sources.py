"""From whatever a CHECKPOINT argument may be to a file on this machine."""

import os
import re
from pathlib import Path

from hpm_mm.checkpoints import download, zoo
from hpm_mm.checkpoints.download import is_url
from hpm_mm.checkpoints.files import SAFETENSORS
from hpm_mm.checkpoints.public_names import short_name, without_secrets
from hpm_mm.checkpoints.stated import HUB_WEIGHTS
from hpm_mm.checkpoints.work_dir import latest_checkpoint
from hpm_mm.errors import UsageError, did_you_mean

Source = str | os.PathLike[str]

HUB_PREFIX = 'hf-hub:'
HUB_ID = re.compile(r'(?P<owner>[A-Za-z\d][A-Za-z\d-]*)/[\w.-]+(@[\w./-]+)?', re.ASCII)
HUB_PAGE = re.compile(r'https://huggingface\.co/([^/]+/[^/?#]+)/?')
FILE_SUFFIXES = ('.pth', '.pt', '.bin', '.ckpt', '.tar', '.pkl', SAFETENSORS)


def resolve_source(source: Source) -> str:
    """An absolute path, a URL or a hub id, which means the same in any folder and process."""
    if not (text := os.fspath(source)):
        raise UsageError('The checkpoint path is empty.')
    if page := HUB_PAGE.fullmatch(text):
        return HUB_PREFIX + page[1]
    if is_url(text) or text.startswith(HUB_PREFIX):
        return text
    path = Path(os.path.expanduser(text))
    if path.is_dir():
        return os.path.realpath(path)
    if path.exists():  # a link keeps its name, as those in the hub's cache must
        return os.path.join(os.path.realpath(path.parent), path.name)
    if isinstance(source, str) and not text.endswith(FILE_SUFFIXES):
        # A mistyped path must neither go to the hub nor fetch a stranger's weights from it.
        if (hub_id := HUB_ID.fullmatch(text)) and not os.path.lexists(hub_id['owner']):
            return HUB_PREFIX + text
        if '/' not in text and (entry := zoo.find_entry(text)):
            return zoo.weights_of(entry)
    raise UsageError(f'The checkpoint {path} does not exist.{_hint(text)}')


def _hint(text: str) -> str:
    if text.endswith(FILE_SUFFIXES):
        return ''
    if HUB_ID.fullmatch(text):
        return f' For a model on the Hugging Face hub, write {HUB_PREFIX}{text}.'
    if '/' in text:
        return ''
    return f' Nor is it a name in the model zoo.{did_you_mean(text, zoo.entries())}'


def locate_checkpoint(source: Source) -> Path:
    """The file that `source` stands for, downloaded if need be."""
    resolved = resolve_source(source)
    if is_url(resolved):
        return download.download_url(resolved)
    if resolved.startswith(HUB_PREFIX):
        return _checked_weights_in(download.download_from_hub(resolved.removeprefix(HUB_PREFIX)))
    path = Path(os.path.expanduser(source))
    if not path.exists():  # a name in the zoo
        return _checked(Path(resolved))
    return _checked_weights_in(path) if path.is_dir() else path


def public_name(source: Source) -> str:
    """What a release may call the source: neither a folder of this machine nor a secret."""
    resolved = resolve_source(source)
    if is_url(resolved):
        return without_secrets(resolved)
    if resolved.startswith(HUB_PREFIX):
        return resolved.removeprefix(HUB_PREFIX)
    path = Path(resolved)
    return short_name(_weights_in(path) if path.is_dir() else path)


def _weights_in(folder: Path) -> Path:
    """Those of a run, of a Hugging Face model or of a release."""
    if latest := latest_checkpoint(folder):
        return latest
    for name in HUB_WEIGHTS:
        if (folder / name).is_file():
            return folder / name
    released = sorted(folder.glob(download.RELEASE_FILES))
    if len(released) == 1:
        return released[0]
    problem = 'several releases' if released else 'no checkpoint of a run, a release or a hub model'
    raise UsageError(f'The folder {folder} holds {problem}. Give a .pth or .safetensors file.')


def _checked_weights_in(folder: Path) -> Path:
    path = _weights_in(folder)
    return _checked(path) if path.match(download.RELEASE_FILES) else path


def _checked(release: Path) -> Path:
    if not release.is_file():
        raise UsageError(f'The weights that the metafile names, {release}, do not exist.')
    if not download.has_named_hash(release):
        raise UsageError(f'{release} is cut short or was changed: it lacks the hash in its name.')
    return release
