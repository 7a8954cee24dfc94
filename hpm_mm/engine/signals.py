"""What the processes of a run do on SIGTERM and Ctrl-C, and when their launcher dies."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
REPEAT_SECONDS = 2  # a launcher passes on a signal that its ranks may have had already
PARENT_CHECK_SECONDS = 0.2


class StopRequest:
    """While it listens, a stop signal is only noted. Ctrl-C a second time stops at once."""

    def __init__(self) -> None:
        self.signal_number, self._time = 0, 0.0

    @contextmanager
    def listening(self) -> Iterator[None]:
        is_allowed = threading.current_thread() is threading.main_thread()
        before = {each: signal.signal(each, self._note) for each in STOP_SIGNALS if is_allowed}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.signal_number:
            self.signal_number, self._time = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._time > REPEAT_SECONDS:
            raise KeyboardInterrupt


def shield_worker(worker_id: int, then: Callable[[int], None] | None = None) -> None:
    """A loader's `worker_init_fn`. Signals for the whole job must leave it time to end its step."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, 'sigwaitinfo'):  # Linux
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_exit_if_terminated_by, args=[os.getppid()], daemon=True).start()
    if then:
        then(worker_id)


def _exit_if_terminated_by(parent: int) -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
        pass
    os._exit(0)


def die_with_launcher() -> None:
    """torchrun's ranks would outlive a `kill -9`, and write into a run that was resumed since."""

    def watch(launcher: int) -> None:
        while os.getppid() == launcher:
            time.sleep(PARENT_CHECK_SECONDS)
        os._exit(1)

    if 'TORCHELASTIC_RUN_ID' in os.environ:
        threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()
