"""What the student reconstructs. B batch, N patches.

A target generator maps images to one row per patch, (B, N, `out_dims`). The reconstructor's
output width follows `out_dims`.
"""

from typing import Any, NoReturn

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from hpm_mm.errors import UsageError, require_count
from hpm_mm.models.backbone import HPMViT
from hpm_mm.models.data_preprocessor import HPMDataPreprocessor
from hpm_mm.models.patches import patchify
from hpm_mm.models.timm_vit import TimmViT

# A checkpoint names a kind of target, never a class.
TARGET_TYPES = {'ema': 'EMATarget', 'timm': 'TimmTarget', 'custom': 'AbsentTarget'}


class PixelTarget(nn.Module):
    """The normalised image's own pixels."""

    def __init__(self, patch_size: int, channels: int) -> None:
        super().__init__()
        self.patch_size = patch_size
        self.out_dims = patch_size * patch_size * channels

    def forward(self, images: Tensor) -> Tensor:
        return patchify(images, self.patch_size)


class FeatureTarget(nn.Module):
    """A network's tokens. The loss compares their directions, and ignores their lengths."""

    out_dims: int

    def fit_to(self, backbone: HPMViT, preprocessor: HPMDataPreprocessor) -> None:
        """Called once, with the student's parts, before `out_dims` is read."""


@MODELS.register_module()
class EMATarget(FeatureTarget):
    """The teacher's tokens. `HPM` takes them from the pass that also scores the patches."""

    def fit_to(self, backbone: HPMViT, preprocessor: HPMDataPreprocessor) -> None:
        self.out_dims = backbone.embed_dims


@MODELS.register_module()
class TimmTarget(FeatureTarget):
    """The patch tokens of a frozen timm ViT, which gets the normalisation it was trained with.

    The network is no submodule, and so stays out of checkpoints, the optimiser and DDP.

    Args:
        model: A name in timm, a Hugging Face id, or a folder with timm's config.json.
        checkpoint: A file or URL to use in place of that model's own weights.
        project: Pass each token through the head. By default, only CLIP's visual projection.
        out_dims: If given, the network is loaded only once a target is needed.
    """

    def __init__(
        self,
        model: str,
        checkpoint: str | None = None,
        project: bool | None = None,
        out_dims: int | None = None,
    ) -> None:
        super().__init__()
        self.source: dict[str, Any] = dict(model=model, checkpoint=checkpoint, project=project)
        self.stated_dims = out_dims
        self._vit: TimmViT | None = None

    def fit_to(self, backbone: HPMViT, preprocessor: HPMDataPreprocessor) -> None:
        self.student, self.denormalize = backbone.settings, preprocessor.denormalize
        self.out_dims = self.vit.width if self.stated_dims is None else self.stated_dims
        require_count("The target's out_dims", self.out_dims)

    @property
    def vit(self) -> TimmViT:
        if self._vit is None:
            vit = TimmViT(**self.source, student=self.student)
            if self.stated_dims not in (None, vit.width):
                raise UsageError(
                    f'The target {vit.name} has tokens of width {vit.width}, but '
                    f'model.target_generator.out_dims is {self.stated_dims}.'
                )
            self._vit = vit
        return self._vit

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        return self.vit.patch_tokens(self.denormalize(images))


@MODELS.register_module()
class AbsentTarget(FeatureTarget):
    """Stands in for a target from another package, when a checkpoint is loaded without it."""

    def __init__(self, out_dims: int) -> None:
        super().__init__()
        self.out_dims = out_dims

    def forward(self, images: Tensor) -> NoReturn:
        raise UsageError(
            "This model was trained on a target of its author's own, which a checkpoint does not "
            'hold. Name that in model.target_generator, or choose another with --target.'
        )


def build_target(
    config: dict[str, Any] | None, backbone: HPMViT, preprocessor: HPMDataPreprocessor
) -> Any:
    if config is None:
        return PixelTarget(backbone.patch_size, backbone.in_channels)
    target = config if isinstance(config, nn.Module) else MODELS.build(target_config(config))
    if isinstance(target, FeatureTarget):
        target.fit_to(backbone, preprocessor)
    return target


def target_settings(target: Any) -> dict[str, Any] | None:
    """What a checkpoint records. Nothing stands for pixels."""
    if type(target) is PixelTarget:
        return None
    if type(target) is EMATarget:
        return dict(kind='ema')
    if type(target) is TimmTarget:
        return dict(kind='timm', **target.source, out_dims=target.out_dims)
    return dict(kind='custom', out_dims=target.out_dims)


def target_config(settings: dict[str, Any]) -> dict[str, Any]:
    """From what a checkpoint records to what a config says. A config stays as it is."""
    if 'type' in settings:
        return settings
    if settings.get('kind') not in TARGET_TYPES:
        raise UsageError(
            "model.target_generator needs a type, such as 'EMATarget' or 'TimmTarget'."
        )
    arguments = {key: value for key, value in settings.items() if key != 'kind'}
    return dict(type=TARGET_TYPES[settings['kind']], **arguments)


def require_same_target(saved: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Of two models' settings. Pixels and DINO's tokens have one width, so no tensor tells."""
    kinds = [each.get('target_generator', {}).get('kind', 'pixels') for each in (saved, wanted)]
    # Version 0.1.0 recorded no target, so its custom ones pass for pixels.
    if kinds[0] != kinds[1] and kinds != ['pixels', 'custom']:
        raise UsageError(
            f"The checkpoint does not fit the model: its target is '{kinds[0]}', and the config's "
            f"is '{kinds[1]}'. To train new decoders on its encoder, use `hpm pretrain --init`, or "
            f"model.init_cfg with model.warm_start.new='neck'."
        )
