"""Fetching checkpoints from a URL or from the Hugging Face hub, into a cache."""

import functools
import hashlib
import http.client
import re
import socket
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote

import torch
from filelock import FileLock

from hpm_mm.checkpoints.files import SAFETENSORS, has_safe_pickles, read_file
from hpm_mm.checkpoints.public_names import without_secrets
from hpm_mm.checkpoints.stated import HUB_CONFIG, HUB_PREPROCESSOR, HUB_WEIGHTS
from hpm_mm.errors import UsageError

# The start of the file's SHA-256 ends its name. A date, or a longer number, is no hash.
NAMED_HASH = re.compile(r'(?:_\d{8}-|-(?!20\d\d[01]\d[0-3]\d\.|\d{9,}\.))([0-9a-f]{8,64})\.\w+$')
RELEASE_FILES = '*_????????-????????.pth'
SILENCE_SECONDS = 60
CHUNK_BYTES = 2**20


def is_url(source: str) -> bool:
    return source.lower().startswith(('http://', 'https://'))


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open('rb') as file:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def has_named_hash(path: Path) -> bool:
    """Whether the file is what its name says. A name without a hash says nothing."""
    named = NAMED_HASH.search(path.name)
    return named is None or sha256_of(path).startswith(named[1])


def download_url(url: str) -> Path:
    """The cached file. Only a whole, readable one with the hash in its name enters the cache."""
    if re.search(r'://[^/]*@', url):
        raise UsageError(
            'A URL with a login cannot be fetched. Download the file, and give its path.'
        )
    name = re.sub(r'[^\w.-]', '_', unquote(re.split('[?#]', url)[0]).rpartition('/')[2])[-200:]
    if not (name.endswith(SAFETENSORS) or has_safe_pickles()):
        raise _needs_safetensors(without_secrets(url))
    cache = Path(torch.hub.get_dir(), 'checkpoints', 'hpm_mm')
    key = hashlib.sha256(f'{cache} {url}'.encode()).hexdigest()[:16]
    path = cache / f'{key}_{name}'
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(Path(tempfile.gettempdir(), f'hpm_mm-{key}.lock')):  # ranks share one download
        if not (path.is_file() and has_named_hash(path)):
            path.unlink(missing_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                _fetch(url, partial := Path(folder, path.name))
                partial.replace(path)
    return path


def _fetch(url: str, path: Path) -> None:
    shown, timeout = without_secrets(url), socket.getdefaulttimeout()
    socket.setdefaulttimeout(SILENCE_SECONDS)  # torch would wait for ever
    try:
        torch.hub.download_url_to_file(
            url.replace(' ', '%20'), str(path), progress=sys.stderr.isatty()
        )
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UsageError(f'{shown} cannot be downloaded: {without_secrets(str(error))}') from error
    finally:
        socket.setdefaulttimeout(timeout)
    if not has_named_hash(path):
        raise UsageError(
            f'The download of {shown} is cut short or was changed: its SHA-256 starts with '
            f'{sha256_of(path)[:8]}, which is not the hash in its name. It was not kept. '
            f'If that is no hash, download the file yourself, and give its path.'
        )
    read_file(path, mapped=False, name=f'The download of {shown}')


@functools.cache  # a command reads its checkpoint several times
def download_from_hub(model_id: str) -> Path:
    """The cached folder of `owner/name` or `owner/name@revision`, with one file of weights."""
    from huggingface_hub import snapshot_download  # slow to import
    from huggingface_hub.utils.tqdm import tqdm

    class BarIfSlow(tqdm):
        __init__ = functools.partialmethod(tqdm.__init__, delay=1)

    repository, _, revision = model_id.partition('@')
    for weights in (*HUB_WEIGHTS, RELEASE_FILES):
        if not (weights.endswith(SAFETENSORS) or has_safe_pickles()):
            raise _needs_safetensors(model_id)
        patterns = [weights, HUB_CONFIG, HUB_PREPROCESSOR]
        try:
            folder = snapshot_download(
                repository, revision=revision or None, allow_patterns=patterns, tqdm_class=BarIfSlow
            )
        except Exception as error:  # its errors differ with its version and its HTTP library
            cause = ' '.join(str(error).split())
            raise UsageError(
                f'{model_id} does not exist here, and as a model of the Hugging Face hub it cannot '
                f'be downloaded: {cause}'
            ) from error
        if any(Path(folder).glob(weights)):
            return Path(folder)
    raise UsageError(f'{model_id} on the Hugging Face hub has no {" or ".join(HUB_WEIGHTS)}.')


def _needs_safetensors(source: str) -> UsageError:
    return UsageError(
        f'{source} is not in safetensors format, and before version 2.6 PyTorch cannot open other '
        f'downloads safely. Upgrade it, or if you trust the file, download it and give its path.'
    )
