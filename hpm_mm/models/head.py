"""From the decoders' outputs to the two losses. B batch, M masked, D the target's width."""

import torch.nn.functional as F
from mmengine.model import BaseModule
from mmpretrain.registry import MODELS
from torch import Tensor

from hpm_mm.errors import UsageError, require_flag
from hpm_mm.models.losses import PREDICTION_LOSSES, standardize


@MODELS.register_module()
class HPMPretrainHead(BaseModule):
    """Reconstruction loss and prediction loss, always in float32.

    Args:
        pred_loss: 'relative', 'absolute', or None for no loss predictor.
        norm_pix: Standardise each target patch by its own mean and variance.
    """

    def __init__(self, pred_loss: str | None = 'relative', norm_pix: bool = False) -> None:
        super().__init__()
        if pred_loss not in (*PREDICTION_LOSSES, None):
            raise UsageError(
                f"pred_loss must be 'relative', 'absolute' or None, not {pred_loss!r}."
            )
        require_flag('norm_pix', norm_pix)
        self.pred_loss = pred_loss
        self.norm_pix = norm_pix
        self.compares_directions = False

    def compare_directions(self) -> None:
        """For a feature target: a patch's error becomes 2 - 2 cosine."""
        if self.norm_pix:
            raise UsageError(
                'model.head.norm_pix is for pixels. With this target, set it to False.'
            )
        self.compares_directions = True

    @property
    def settings(self) -> dict[str, object]:
        return dict(pred_loss=self.pred_loss, norm_pix=self.norm_pix)

    def patch_errors(self, reconstruction: Tensor, target: Tensor) -> Tensor:
        """Each patch's squared error: (B, M, D) twice -> (B, M)."""
        guess, target = reconstruction.float(), target.float()
        if self.compares_directions:
            return (F.normalize(guess, dim=-1) - F.normalize(target, dim=-1)).square().sum(dim=-1)
        return (guess - (standardize(target) if self.norm_pix else target)).square().mean(dim=-1)

    def loss(
        self, reconstruction: Tensor, scores: Tensor | None, target: Tensor
    ) -> dict[str, Tensor]:
        errors = self.patch_errors(reconstruction, target)
        losses = {'loss_rec': errors.mean()}
        if self.pred_loss is not None:
            assert scores is not None
            losses['loss_pred'] = PREDICTION_LOSSES[self.pred_loss](scores.float(), errors.detach())
        return losses
