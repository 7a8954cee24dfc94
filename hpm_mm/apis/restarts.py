"""Whether Slurm or torchrun has started this job again, so that it should carry on."""

import os
from pathlib import Path

RESTART_COUNTS = ('SLURM_RESTART_COUNT', 'TORCHELASTIC_RESTART_COUNT')
REFUSED = 'refused'


def is_restart() -> bool:
    first_attempt = note.read_text() if (note := _note()) and note.exists() else None
    if first_attempt == REFUSED:  # or a retry would take over the run that it was kept from
        return False
    # torchrun counts only the restarts for a failure on this machine.
    is_later_attempt = first_attempt not in (None, str(os.getpid()))
    return is_later_attempt or any(os.environ.get(name, '0') != '0' for name in RESTART_COUNTS)


def note_attempt(is_refused: bool) -> None:
    if (note := _note()) and not note.exists():
        note.write_text(REFUSED if is_refused else str(os.getpid()))


def _note() -> Path | None:
    """In the folder that torchrun keeps over all its attempts: FOLDER/attempt_N/RANK/error.json."""
    parents = Path(os.environ.get('TORCHELASTIC_ERROR_FILE', '')).parents
    if len(parents) < 3 or not parents[1].name.startswith('attempt_'):
        return None
    return parents[2] / f'hpm_mm-{parents[0].name}'
