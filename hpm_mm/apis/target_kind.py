"""Whether a decoder was trained on raw or on normalised pixels. MAE's files do not record it."""

import torch

from hpm_mm.datasets import list_images, read_central_crop
from hpm_mm.datasets.listing import DEMO_PHOTOS
from hpm_mm.models import HPM
from hpm_mm.models.inspection import seeded_mask
from hpm_mm.models.losses import standardize
from hpm_mm.models.patches import take

NUM_PHOTOS = 4
MAX_RELATIVE_ERROR = 0.95  # an untrained decoder does no better than zeros, which score 1


@torch.no_grad()
def predicts_normalized_pixels(model: HPM) -> bool:
    """By which of the two it comes closer to, on a few photos."""
    size, paths = model.backbone.img_size, list_images(DEMO_PHOTOS)[:NUM_PHOTOS]
    images = model.data_preprocessor.normalize(
        torch.stack([read_central_crop(path, size) for path in paths])
    )
    patches = model.target_generator(images)
    mask = seeded_mask(model, images, seed=0)
    guess, raw = model.decode(images, mask)[0], take(patches, mask.masked)
    raw_error, normalized_error = (
        float((guess - target).square().mean() / target.square().mean())
        for target in (raw, standardize(raw))
    )
    return normalized_error < min(raw_error, MAX_RELATIVE_ERROR)
