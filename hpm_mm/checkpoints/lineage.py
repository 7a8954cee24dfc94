"""The weights that a model descends from, oldest first. Their licences bear on it."""

from typing import Any

from hpm_mm.checkpoints import native
from hpm_mm.checkpoints.sources import Source, public_name

Lineage = list[dict[str, Any]]  # each has a `name`, and `is_mae` for MAE's published weights


def lineage_of(checkpoint: native.Checkpoint) -> Lineage:
    return list(native.header_of(checkpoint).get('lineage', []))


def lineage_from(checkpoint: native.Checkpoint, source: Source) -> Lineage:
    """That of a model which starts from `checkpoint`."""
    is_mae = native.header_of(checkpoint).get('is_mae', False)
    return [*lineage_of(checkpoint), dict(name=public_name(source), is_mae=is_mae)]
