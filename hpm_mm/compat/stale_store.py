"""After a restart by torchrun, PyTorch 2.14 gives the new ranks the store that the old ones used.

A rank then reads a dead peer's address, and hangs. PyTorch 2.1 kept the attempts' keys apart.
This can go when it does so again, or makes a new store.
"""

import importlib
import os
import time
import uuid
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest import mock

from torch import distributed

POLL_SECONDS = 0.02


def keys_apart_from_earlier_attempts() -> AbstractContextManager[object]:
    """For the block that starts the process group."""
    may_restart = os.environ.get('TORCHELASTIC_MAX_RESTARTS', '0') != '0'
    if not (may_restart and os.environ.get('TORCHELASTIC_USE_AGENT_STORE') == 'True'):
        return nullcontext()
    rendezvous = importlib.import_module('torch.distributed.rendezvous')
    create = rendezvous._create_c10d_store

    def create_prefixed(host: str, port: int, rank: int, world_size: int, *more: Any) -> Any:
        store = create(host, port, rank, world_size, *more)
        if isinstance(store, distributed.PrefixStore):
            return store
        return distributed.PrefixStore(_agree_on_name(store, rank, world_size), store)

    return mock.patch.object(rendezvous, '_create_c10d_store', create_prefixed)


def _agree_on_name(store: Any, rank: int, world_size: int) -> str:
    """The first rank's new name. Machines may differ in their count of restarts, so not that."""
    own = uuid.uuid4().hex
    if rank:
        store.set(f'asks/{rank}', own)
        name = store.get(f'answer/{own}').decode()
        store.add(f'heard/{name}', 1)
        return name
    deadline = time.monotonic() + store.timeout.total_seconds()
    while store.add(f'heard/{own}', 0) < world_size - 1:
        if time.monotonic() > deadline:
            raise TimeoutError('Not all ranks of the run have started.')
        for other in range(1, world_size):  # a dead rank's question is answered in vain
            store.set(f'answer/{store.get(f"asks/{other}").decode()}', own)
        time.sleep(POLL_SECONDS)
    return own
