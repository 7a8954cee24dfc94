"""The one way in which a pre-trained encoder arrives in a downstream model."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from mmengine.logging import print_log
from mmengine.registry import MODELS
from mmpretrain.models import VisionTransformer
from mmpretrain.models.utils import resize_pos_embed
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hpm_mm.checkpoints import load_weights, read_pretrained
from hpm_mm.checkpoints.lineage import Lineage
from hpm_mm.errors import UsageError, require_count, require_flag
from hpm_mm.models.backbone import HPMViT, as_sides, require_same_vit, resolve_arch
from hpm_mm.models.blocks import Block
from hpm_mm.models.patches import Grid, patch_grid

# What downstream backbones add. Any other tensor has to come from the checkpoint.
NEW_TENSORS = {
    'ln2.*': 'the norm after pooling',
    '*.rel_pos_*': 'relative-position tables',
    '*.gamma?.*': 'layer scales',
}


@MODELS.register_module()
class HPMTransferViT(VisionTransformer):
    """mmpretrain's ViT, which starts from the encoder that `init_cfg` names or not at all.

    Args:
        arch: As for `HPMViT`.
        frozen: The encoder does not learn.
        from_scratch: Start as pre-training would, from random weights, whatever `init_cfg` names.
        kwargs: Those of `VisionTransformer`.
    """

    is_init: bool

    def __init__(
        self,
        arch: str | dict[str, int] = 'base',
        img_size: int | Sequence[int] = 224,
        patch_size: int = 16,
        frozen: bool = False,
        from_scratch: bool = False,
        **kwargs: Any,
    ) -> None:
        require_flag('frozen', frozen)
        require_flag('from_scratch', from_scratch)
        require_count('The patch size', patch_size)
        arch, img_size = resolve_arch(arch), as_sides(img_size)
        patch_grid(img_size, patch_size)  # refuses a size that the patch does not divide
        super().__init__(arch, img_size, patch_size, **kwargs)
        if not any(getattr(part, 'attn_drop', 0) for part in self.modules()):  # `Block` has none
            self.layers: nn.ModuleList = nn.ModuleList(map(Block, self.layers))
        if frozen:
            self.requires_grad_(False)
        self.patch_size, self.from_scratch = patch_size, from_scratch
        self.settings: dict[str, Any] = dict(arch=arch, img_size=img_size, patch_size=patch_size)
        self.origin = ''  # one line on where the weights came from
        self.lineage: Lineage = []
        self.normalization: dict[str, list[float]] | None = None  # that of pre-training

    def init_weights(self) -> None:
        if not self.is_init:
            self.origin = self._start_at_random() if self.from_scratch else self._load_encoder()
            print_log(self.origin, 'current')
        self.is_init = True

    def _start_at_random(self) -> str:
        size = [side * self.patch_size for side in self.patch_resolution]
        self._adopt(HPMViT(self.settings['arch'], size, self.patch_size).state_dict())
        return 'The backbone starts from random weights, as from_scratch=True asks.'

    def _load_encoder(self) -> str:
        if not (self.init_cfg or {}).get('checkpoint'):
            raise UsageError(
                'No pre-training checkpoint was given: the path is empty. Add --cfg-options '
                'model.backbone.init_cfg.checkpoint=FILE, or for a baseline on random weights, '
                'model.backbone.from_scratch=True.'
            )
        encoder = read_pretrained({'type': 'Pretrained', **self.init_cfg}, part='backbone')
        require_same_vit(encoder.settings['backbone'], self.settings, encoder.assumed)
        if 'normalization' not in encoder.assumed:
            self.normalization = encoder.settings['data_preprocessor']
        self.lineage = encoder.lineage

        new = self._adopt(encoder.weights_at(self.patch_resolution))
        kinds = dict.fromkeys(map(_new_kind, new))
        return (
            f'Loaded {len(self.state_dict()) - len(new)} encoder tensors from '
            f'{self.init_cfg["checkpoint"]}{encoder.resizing_to(self.patch_resolution)}. '
            f'New in the backbone: {" and ".join(kinds) or "nothing"} ({len(new)} tensors).'
        )

    def _adopt(self, encoder: dict[str, Tensor]) -> list[str]:
        """Load an encoder's tensors, and return the names of those that it cannot have."""
        own = self.state_dict()
        new = {name: tensor for name, tensor in own.items() if _new_kind(name)}
        unused = {'cls_token', 'ln1.weight', 'ln1.bias'} - own.keys()
        load_weights(self, new | {name: encoder[name] for name in encoder if name not in unused})
        return list(new)

    def positions(self, grid: Grid) -> Tensor:
        """The position table (1, 1 + N, D) for an input of N patches."""
        return resize_pos_embed(self.pos_embed, self.patch_resolution, grid)


def run_block(block: Callable[..., Tensor], *inputs: Any, with_cp: bool) -> Tensor:
    """`with_cp` keeps no activations, and computes them again for the backward pass."""
    if with_cp and torch.is_grad_enabled():
        return checkpoint(block, *inputs, use_reentrant=False)
    return block(*inputs)


def _new_kind(name: str) -> str:
    return next((kind for pattern, kind in NEW_TENSORS.items() if fnmatchcase(name, pattern)), '')
