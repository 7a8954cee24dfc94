"""A loader's uint8 batch to the model's input, on the model's device."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from mmpretrain.registry import MODELS
from torch import Tensor

from hpm_mm.errors import UsageError


@MODELS.register_module()
class HPMDataPreprocessor(BaseDataPreprocessor):
    """Normalises any number of channels; mmpretrain's preprocessors take one or three.

    Args:
        mean, std: One value for each channel, or one for all, in the units of the pixels.
        to_rgb: Reverse the channels first. mmpretrain's own pipelines, which load BGR, need it.
    """

    def __init__(
        self, mean: Sequence[float] = (0.0,), std: Sequence[float] = (1.0,), to_rgb: bool = False
    ) -> None:
        super().__init__(non_blocking=torch.cuda.is_available())
        if len(mean) != len(std) or min(std) <= 0:
            raise UsageError(f'Each mean needs a positive std, but they are {mean} and {std}.')
        self.settings = dict(mean=list(mean), std=list(std))
        self.to_rgb = to_rgb
        for name, values in self.settings.items():
            self.register_buffer(
                name, torch.tensor(values).float().view(-1, 1, 1), persistent=False
            )

    def normalize(self, pixels: Tensor) -> Tensor:
        if len(self.mean) not in (1, pixels.shape[-3]):
            raise UsageError(
                f'The images have {pixels.shape[-3]} channels, but model.data_preprocessor has a '
                f'mean and std for {len(self.mean)}.'
            )
        return (self.cast_data(pixels) - self.mean) / self.std

    def denormalize(self, images: Tensor) -> Tensor:
        return images * self.std + self.mean

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        pixels = data['inputs'].flip(1) if self.to_rgb else data['inputs']
        return dict(inputs=self.normalize(pixels), data_samples=data.get('data_samples'))
