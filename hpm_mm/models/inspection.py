"""What a model makes of a few images, as a picture or as scores.

B batch, N patches, M masked, C channels. `pixels` are RGB (B, C, height, width).
"""

import math
from collections import defaultdict

import torch
from torch import Tensor

from hpm_mm.evaluation import spearman
from hpm_mm.models.hpm import HPM
from hpm_mm.models.losses import moments
from hpm_mm.models.masking import Mask
from hpm_mm.models.patches import patch_variance, patchify, put, take, unpatchify
from hpm_mm.models.targets import PixelTarget
from hpm_mm.visualization import Sample


@torch.no_grad()
def score_images(model: HPM, pixels: Tensor, batch_size: int) -> dict[str, float]:
    """Under uniformly random masks that never change: the loss, and who ranks its patches best."""
    num_patches = math.prod(model.backbone.grid)
    lots = torch.rand(len(pixels), num_patches, generator=torch.Generator().manual_seed(0))
    num_masked = model.masking.num_masked(num_patches)

    rows = defaultdict(list)
    for batch, order in zip(
        pixels.split(batch_size), lots.argsort().split(batch_size), strict=True
    ):
        images = model.data_preprocessor.normalize(batch)
        order = order.to(images.device)
        mask = Mask(visible=order[:, num_masked:], masked=order[:, :num_masked])
        target, teacher_tokens = model.make_target(images)
        errors = model.head.patch_errors(model.decode(images, mask)[0], take(target, mask.masked))
        rows['loss_rec'].append(errors.mean(dim=1))

        guesses = dict(spearman_variance=patch_variance(images, model.backbone.patch_size))
        if model.neck.predictor is not None:
            guesses = dict(spearman=model.predict_difficulty(images, teacher_tokens), **guesses)
        for name, guess in guesses.items():
            rows[name].append(spearman(guess.flatten(1).gather(1, mask.masked), errors))
    return {name: torch.cat(parts).mean().item() for name, parts in rows.items()}


@torch.no_grad()
def inspect_images(model: HPM, pixels: Tensor, seed: int = 0) -> list[Sample]:
    """Score, mask and reconstruct, as at the end of training."""
    images = model.data_preprocessor.normalize(pixels)
    grid = model.backbone.grid_of(images)
    can_score = 'neck' not in model.PARTS or model.neck.predictor is not None
    difficulty = model.predict_difficulty(images).cpu() if can_score else None
    teachers = difficulty if model.masking.learned else None
    mask = seeded_mask(model, images, seed, model.num_hard(math.prod(grid), 1.0), teachers)

    def as_map(indices: Tensor) -> Tensor:
        blank = torch.zeros(len(images), math.prod(grid), dtype=torch.bool)
        return blank.scatter(1, indices, True).unflatten(1, grid)

    masked, hard = as_map(mask.masked), as_map(mask.masked[:, : mask.num_hard])
    filled = _filled_in(model, images, mask) if predicts_pixels(model) else None
    return [
        Sample(
            image=pixels[index],
            difficulty=None if difficulty is None else difficulty[index],
            masked=masked[index],
            hard=hard[index],
            reconstruction=None if filled is None else filled[index],
            pick=model.masking.pick,
            true_statistics=model.head.norm_pix,
        )
        for index in range(len(pixels))
    ]


def seeded_mask(
    model: HPM, images: Tensor, seed: int, num_hard: int = 0, difficulty: Tensor | None = None
) -> Mask:
    """Drawn on the CPU: the same mask each time and on any device, and the caller's seed kept."""
    grid = model.backbone.grid_of(images)
    difficulty = torch.zeros(len(images), *grid) if difficulty is None else difficulty
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        scores = model.masking.score(images.cpu(), grid, difficulty.flatten(1))
        return model.masking(scores, num_hard)


def predicts_pixels(model: HPM) -> bool:
    return isinstance(model.target_generator, PixelTarget)


def _filled_in(model: HPM, images: Tensor, mask: Mask) -> Tensor:
    mask = Mask(mask.visible.to(images.device), mask.masked.to(images.device))
    patch_size = model.backbone.patch_size
    patches = patchify(images, patch_size)
    reconstruction = model.decode(images, mask)[0].float()
    if model.head.norm_pix:
        mean, std = moments(take(patches, mask.masked))
        reconstruction = reconstruction * std + mean
    grid = model.backbone.grid_of(images)
    filled = unpatchify(put(patches, mask.masked, reconstruction), grid, patch_size)
    return model.data_preprocessor.denormalize(filled).round().clamp(0, 255).byte().cpu()
