"""One step of the method on a few images, in the terms of a picture."""

import torch
from torch import Tensor

from hpm_mm.models.hpm import HPM
from hpm_mm.models.losses import moments
from hpm_mm.models.patches import patchify, put, take, unpatchify
from hpm_mm.visualization import Sample


@torch.no_grad()
def inspect_images(model: HPM, pixels: Tensor) -> list[Sample]:
    """Score, mask and reconstruct RGB `pixels` (B, C, height, width) as at the end of training."""
    images = model.data_preprocessor.normalize(pixels)
    grid, patch_size = model.backbone.grid_of(images), model.backbone.patch_size
    mask = model.draw_mask(images, progress=1.0)
    difficulty = None if model.neck.predictor is None else model.predict_difficulty(images).cpu()

    patches = patchify(images, patch_size)
    reconstruction, _ = model.decode(images, mask)
    if model.head.norm_pix:
        mean, std = moments(take(patches, mask.masked))
        reconstruction = reconstruction * std + mean
    filled = unpatchify(put(patches, mask.masked, reconstruction), grid, patch_size)
    filled = model.data_preprocessor.denormalize(filled).round().clamp(0, 255).byte().cpu()

    def as_map(indices: Tensor) -> Tensor:
        blank = torch.zeros(patches.shape[:2], dtype=torch.bool)
        return blank.scatter(1, indices.cpu(), True).unflatten(1, grid)

    masked, hard = as_map(mask.masked), as_map(mask.masked[:, : mask.num_hard])
    return [
        Sample(
            image=pixels[index],
            difficulty=None if difficulty is None else difficulty[index],
            masked=masked[index],
            hard=hard[index],
            reconstruction=filled[index],
            pick=model.masking.pick,
            true_statistics=model.head.norm_pix,
        )
        for index in range(len(pixels))
    ]
