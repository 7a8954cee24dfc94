"""How a downstream model normalises its input, found by trying it."""

from typing import Any

import torch
from mmengine.structures import BaseDataElement

BLACK_RED_GREEN_BLUE = [[0, 0, 0], [0, 0, 255], [0, 255, 0], [255, 0, 0]]  # as pipelines load: BGR


def normalization_of(preprocessor: Any) -> dict[str, Any]:
    """The `mean` and `std` of each channel that the backbone gets, and their `order`.

    Each toolbox has its own preprocessor, with its own names for these.
    """
    pixels = torch.tensor(BLACK_RED_GREEN_BLUE, dtype=torch.uint8).T[:, None]
    batch = preprocessor(dict(inputs=[pixels], data_samples=[BaseDataElement()]), training=False)
    black, *primaries = batch['inputs'][0, :, 0, : pixels.shape[-1]].T.double().cpu()
    rise, primary = (torch.stack(primaries) - black).max(dim=0)
    std = 255 / rise
    return dict(
        mean=(-black * std).round(decimals=3).tolist(),
        std=std.round(decimals=3).tolist(),
        order=''.join('RGB'[index] for index in primary),
    )
