"""Panels for a user's own images."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from mmengine.device import get_device

from hpm_mm.apis.loading import load_model
from hpm_mm.datasets import list_images, read_central_crop
from hpm_mm.datasets.images import StrPath, UnreadableImageError
from hpm_mm.datasets.listing import PANEL_SUFFIX, is_panel, panel_name
from hpm_mm.errors import UsageError
from hpm_mm.models.inspection import inspect_images, predicts_pixels
from hpm_mm.visualization import draw_panel


def visualize(
    checkpoint: StrPath,
    images: StrPath | Iterable[StrPath],
    out: StrPath,
    seed: int = 0,
    arrays: bool = False,
) -> list[Path]:
    """Draw a panel into `out` for each of `images`, files or folders, and return their paths.

    With `arrays`, each panel has its difficulty map beside it, as float32 (rows, columns) in an
    `.npy` file. An unreadable image is an error, raised once all the others are drawn.
    """
    sources = _expand([images] if isinstance(images, str | os.PathLike) else images)
    model = load_model(checkpoint).to(get_device())
    out = Path(out).expanduser()

    panels, problems = [], []
    for source, name in zip(sources, _panel_names(sources), strict=True):
        try:
            pixels = read_central_crop(source, model.backbone.img_size)
        except UnreadableImageError as error:
            problems.append(str(error))
            continue
        # An image's mask does not depend on which others are drawn with it.
        [sample] = inspect_images(model, pixels[None], seed)
        if arrays and sample.difficulty is None:
            raise UsageError('This model is a plain MAE, with no difficulty maps for --arrays.')
        out.mkdir(parents=True, exist_ok=True)
        draw_panel([sample]).save(out / name, compress_level=1)
        if arrays:
            np.save((out / name).with_suffix('.npy'), np.asarray(sample.difficulty))
        panels.append(out / name)
    if panels and not predicts_pixels(model):
        print('This model predicts features, not pixels, so its panels show no reconstruction.')
    if problems:
        raise UsageError('\n'.join([*problems, f'Drew {len(panels)} of {len(sources)} in {out}.']))
    return panels


def _expand(images: Iterable[StrPath]) -> list[Path]:
    paths: list[Path] = []
    for path in (Path(image).expanduser() for image in images):
        paths += [path] if path.is_file() else map(Path, list_images(path))
    # Earlier panels are no input, so none of the inputs can be overwritten.
    sources = [path for path in dict.fromkeys(paths) if not is_panel(path.name)]
    if not sources:
        raise UsageError('There is no image to draw: these files are panels already.')
    return sources


def _panel_names(sources: list[Path]) -> list[str]:
    """One for each source, also where two have the same name or differ only in case."""
    names, taken = [], set()
    numbers: dict[str, itertools.count[int]] = {}
    for source in sources:
        stem = first = panel_name(source.stem).removesuffix(PANEL_SUFFIX) or 'image'
        while stem.casefold() in taken:
            stem = f'{first}-{next(numbers.setdefault(first, itertools.count(2)))}'
        taken.add(stem.casefold())
        names.append(stem + PANEL_SUFFIX)
    return names
