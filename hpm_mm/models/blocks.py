"""What the encoder and the decoders share: their blocks' settings and their first weights."""

from mmengine.model import BaseModule
from torch import nn

from hpm_mm.errors import UsageError, require_count

MLP_RATIO = 4
NORM_EPS = 1e-6
TOKEN_STD = 0.02


def check_block_shape(part: str, embed_dims: int, num_layers: int, num_heads: int) -> None:
    require_count(f"The {part}'s embed_dims", embed_dims)
    require_count(f"The {part}'s num_layers", num_layers)
    require_count(f"The {part}'s num_heads", num_heads)
    if embed_dims % num_heads or embed_dims % 4:
        raise UsageError(
            f"The {part}'s embed_dims ({embed_dims}) must be a multiple of its num_heads "
            f'({num_heads}), and of 4 for the position table.'
        )


def init_linear_layers(module: nn.Module) -> None:
    """Xavier-uniform weights and zero biases, which a later `init_weights` leaves alone."""
    for part in module.modules():
        if isinstance(part, nn.Linear):
            nn.init.xavier_uniform_(part.weight)
            nn.init.zeros_(part.bias)
        elif isinstance(part, BaseModule):
            part.is_init = True
