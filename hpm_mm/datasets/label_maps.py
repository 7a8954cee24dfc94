"""From a label map's pixels to class numbers.

A pixel's value is its grey level or its palette index. In a picture in colours, a pixel that is not
grey has the value `COLOR_FLAG` + 0xRRGGBB.
"""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageColor

from hpm_mm.datasets.images import UnreadableImageError, read_upright
from hpm_mm.errors import UsageError

IGNORED = 255  # mmseg's label for a pixel that counts in neither the loss nor the metric
COLOR_FLAG = 1 << 24
MAX_CLASSES = 254
MIN_GREY_STEP = 16
SOFT_MASK_SHARE = 0.8  # of the pixels, which are pure black or white


def read_labels(path: str, values: Sequence[int], ignored: Sequence[int]) -> np.ndarray:
    """(height, width): each pixel's place in `values`, or `IGNORED`."""
    pixels, _ = _values(read_upright(path))
    known = np.array([*values, *ignored])
    order = known.argsort()
    places = order[np.searchsorted(known, pixels, sorter=order).clip(max=len(known) - 1)]
    if len(strange := pixels[known[places] != pixels]):
        raise UsageError(f'{path} has the value {name_of(strange[0])}, which is that of no class.')
    return np.where(places >= len(values), IGNORED, places).astype(np.uint8)


def find_values(paths: Sequence[str]) -> tuple[list[int], list[int]]:
    """The sorted values of the classes in these label maps, and the values to ignore."""
    first_seen: dict[int, tuple[str, int | None]] = {}
    areas: Counter[int] = Counter()
    with ThreadPoolExecutor() as pool:
        for path, contents in zip(paths, pool.map(_contents, paths), strict=True):
            for value, area, color in contents:
                areas[value] += area
                other_path, other_color = first_seen.setdefault(value, (path, color))
                if None not in (color, other_color) and color != other_color:
                    raise _mixed_encodings(path, other_path)
            if len(first_seen) > MAX_CLASSES:
                pool.shutdown(cancel_futures=True)
                raise UsageError(
                    f'With {path}, the label maps have more than {MAX_CLASSES} values, which is '
                    f'the limit. Were they resized or saved with smoothing?'
                )
    if not (values := sorted(first_seen)):
        raise UsageError(f'None of the label maps can be read, such as {paths[0]}.')
    has_colors = values[-1] >= COLOR_FLAG
    for path, color in first_seen.values():
        if has_colors and color:  # one file has palette indices, and another has colours
            raise _mixed_encodings(path, first_seen[values[-1]][0])

    # White is a class among colours and among greys far apart, but not among class numbers.
    if values[-1] != IGNORED or np.diff(values).min(initial=IGNORED) >= MIN_GREY_STEP:
        return values, []
    if values[-2] > IGNORED / 2 and areas[0] + areas[IGNORED] > SOFT_MASK_SHARE * areas.total():
        raise UsageError(
            f'The label maps are black and white with soft edges, as in '
            f'{first_seen[values[-2]][0]}. Threshold them, so that each value is a class.'
        )
    return values[:-1], [IGNORED]


def name_of(value: int) -> str:
    return f'#{value - COLOR_FLAG:06x}' if value >= COLOR_FLAG else str(value)


def value_of(text: str) -> int:
    """Of a number, or a colour such as '#ff8000'."""
    return int(_pack(np.array(ImageColor.getrgb(text)))) if text.startswith('#') else int(text)


def _values(image: Image.Image) -> tuple[np.ndarray, list[int] | None]:
    """Each pixel's value, and where those are indices, the palette."""
    if image.mode == 'P':
        palette = _pack(np.reshape(image.getpalette() or [], (-1, 3)))
        # A PNG optimiser stores grey levels as a palette, in any order.
        if palette.max() >= COLOR_FLAG:
            return np.asarray(image), palette.tolist()
    if image.mode.startswith(('L', 'I', 'F')):
        return np.atleast_3d(np.asarray(image))[..., 0].astype(np.int32), None
    return _pack(np.asarray(image.convert('RGB'))), None


def _pack(colors: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(colors.astype(np.int32), -1, 0)
    is_grey = (red == green) & (green == blue)
    return np.where(is_grey, red, COLOR_FLAG | red << 16 | green << 8 | blue)


def _contents(path: str) -> list[tuple[int, int, int | None]]:
    """The values in a file, each with its area, and its palette colour if it has one."""
    try:
        image = read_upright(path)
    except UnreadableImageError:  # the run will name it, and pass over it
        return []
    if image.format == 'JPEG':
        raise UsageError(f'The label map {path} is a JPEG, which blurs its values. Use PNG.')
    pixels, palette = _values(image)
    values, areas = (part.tolist() for part in np.unique(pixels, return_counts=True))
    return list(zip(values, areas, map(dict(enumerate(palette or [])).get, values), strict=True))


def _mixed_encodings(path: str, other_path: str) -> UsageError:
    return UsageError(
        f'The label maps {path} and {other_path} have different palettes, so their classes cannot '
        f'be matched. Save all label maps alike: as class numbers, or as RGB colours.'
    )
