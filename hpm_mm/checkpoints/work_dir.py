"""The checkpoints in a run's work dir."""

from pathlib import Path


def latest_checkpoint(work_dir: Path) -> Path | None:
    """The file that `last_checkpoint` names, or failing that the newest that a run saved."""
    pointer = work_dir / 'last_checkpoint'
    if pointer.is_file():
        named = Path(pointer.read_text().strip())
        # The path is absolute, but a moved or copied work dir must use its own file.
        for path in (work_dir / named.name, named):
            if path.is_file():
                return path
    saved = [*work_dir.glob('epoch_*.pth'), *work_dir.glob('iter_*.pth')]
    return max(saved, key=lambda path: path.stat().st_mtime, default=None)
