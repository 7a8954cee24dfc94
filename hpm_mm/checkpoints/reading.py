"""From any source to a checkpoint in our format, and from there into a model, or an error."""

from torch import Tensor, nn

from hpm_mm.checkpoints import foreign, native
from hpm_mm.checkpoints.files import read_file
from hpm_mm.checkpoints.native import Checkpoint
from hpm_mm.checkpoints.sources import Source, locate_checkpoint
from hpm_mm.checkpoints.stated import read_stated
from hpm_mm.errors import UsageError


def read_checkpoint(
    source: Source, prefix: str = '', mapped: bool = True, with_head: bool = False
) -> Checkpoint:
    """Read a checkpoint in any known layout, without unpickling any object.

    Args:
        prefix: Where the ViT is, should the file as a whole have no known layout.
        mapped: As for `read_file`.
        with_head: Keep another project's classifier whole, and not only its encoder.
    """
    path = locate_checkpoint(source)
    contents = read_file(path, mapped)
    if native.is_native(contents):
        native.require_whole(contents, source)
        return contents
    stated, weights = read_stated(contents, path), foreign.tensors_of(contents)
    if prefix and not foreign.layout_of(weights) and (part := native.part_of(weights, prefix)):
        checkpoint = foreign.convert(part, stated, source)
        encoder = native.part_of(checkpoint['state_dict'], 'backbone')
        return checkpoint | dict(state_dict={f'{prefix}.{k}': v for k, v in encoder.items()})
    return foreign.convert(contents, stated, source, with_head)


def load_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    """Load every tensor of `model`, or say which do not match."""
    current = model.state_dict()
    resized = [
        f'{key} ({tuple(value.shape)} in the file, {tuple(current[key].shape)} in the model)'
        for key, value in weights.items()
        if key in current and value.shape != current[key].shape
    ]
    # Shapes go first: mmpretrain's ViT would quietly resize a position table.
    _refuse('have another shape', resized)
    result = model.load_state_dict(weights, strict=False)
    _refuse('are missing from it', result.missing_keys)
    _refuse('have no place in the model', result.unexpected_keys)


def _refuse(problem: str, keys: list[str]) -> None:
    if keys:
        raise UsageError(
            f'The checkpoint does not fit the model: {len(keys)} tensors {problem}: '
            f'{", ".join(keys[:3])}{", ..." if len(keys) > 3 else "."}'
        )
