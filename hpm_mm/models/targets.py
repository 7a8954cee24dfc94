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
from hpm_mm.models.timm_vit import TimmViT, absolute_if_local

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
        out_dims, fingerprint: What a checkpoint knows of the network. Given the first, it is
            loaded only once a target is needed. It must then match both.
    """

    def __init__(
        self,
        model: str,
        checkpoint: str | None = None,
        project: bool | None = None,
        out_dims: int | None = None,
        fingerprint: str | None = None,
    ) -> None:
        super().__init__()
        self.source: dict[str, Any] = dict(
            model=absolute_if_local(model),
            checkpoint=checkpoint and absolute_if_local(checkpoint),
            project=project,
        )
        self.stated_dims, self.stated_fingerprint = out_dims, fingerprint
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
            if self.stated_fingerprint not in (None, vit.fingerprint):
                raise UsageError(
                    f'The target {vit.name} has other weights than this model learned.'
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
    if not hasattr(target, 'out_dims'):
        raise UsageError(f'{type(target).__name__} is no target for HPM: it has no `out_dims`.')
    return target


def target_settings(target: Any) -> dict[str, Any] | None:
    """What a checkpoint records. Nothing stands for pixels."""
    if type(target) is PixelTarget:
        return None
    if type(target) is EMATarget:
        return dict(kind='ema')
    if type(target) is TimmTarget:
        fingerprint = target.stated_fingerprint or target.vit.fingerprint
        return dict(kind='timm', **target.source, out_dims=target.out_dims, fingerprint=fingerprint)
    return dict(kind='custom', out_dims=target.out_dims)


def target_config(settings: dict[str, Any]) -> dict[str, Any]:
    """From what a checkpoint records to what a config says. A config stays as it is."""
    if 'type' in settings:
        return settings
    if not isinstance(settings, dict) or settings.get('kind') not in TARGET_TYPES:
        raise UsageError(
            "model.target_generator needs a type, such as 'EMATarget' or 'TimmTarget'."
        )
    arguments = {key: value for key, value in settings.items() if key != 'kind'}
    return dict(type=TARGET_TYPES[settings['kind']], **arguments)


def describe_target(settings: dict[str, Any]) -> str:
    """Of a model's settings: equal for equal targets, wherever their files lie."""
    target = settings.get('target_generator', {})
    return ' '.join(filter(None, [target.get('kind', 'pixels'), target.get('fingerprint')]))


def require_same_target(saved: dict[str, Any], wanted: dict[str, Any]) -> None:
    """Pixels and DINO's tokens have one width, so no tensor tells."""
    old, new = describe_target(saved), describe_target(wanted)
    # Version 0.1.0 recorded no target, so its custom ones pass for pixels.
    if old != new and (old, new) != ('pixels', 'custom'):
        raise UsageError(
            f"The checkpoint does not fit the model: its target is '{old}', and the config's is "
            f"'{new}'. To train new decoders on its encoder, start from it with `hpm pretrain "
            f"--init` or model.init_cfg, and set model.warm_start.new='neck'."
        )
