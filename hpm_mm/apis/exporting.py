"""`hpm export`: the encoder, for another project."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmpretrain.models.utils import resize_pos_embed

from hpm_mm.apis.loading import build_model, model_overrides, model_settings, still_assumed
from hpm_mm.apis.outputs import staged, unused_path
from hpm_mm.checkpoints import native, read_checkpoint
from hpm_mm.checkpoints.exports import FORMATS, Encoder
from hpm_mm.checkpoints.lineage import lineage_from
from hpm_mm.checkpoints.sources import FILE_SUFFIXES, Source
from hpm_mm.errors import UsageError
from hpm_mm.models.backbone import as_sides
from hpm_mm.models.blocks import NORM_EPS
from hpm_mm.models.patches import patch_grid


def export(
    checkpoint: Source,
    out: str | os.PathLike[str],
    to: str,
    *,
    img_size: int | tuple[int, int] | None = None,
    teacher: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Write the student's encoder for 'timm', 'transformers', 'mmseg' or 'vitdet'.

    Args:
        img_size: Resize the position table for this input.
        teacher: Take the teacher's encoder.
        cfg_options: Settings under `model.` that another project's file does not record.
    """
    if to not in FORMATS:
        raise UsageError(f'--to must be one of {", ".join(FORMATS)}, not {to!r}.')
    form = FORMATS[to]
    suffix = Path(out).suffix if Path(out).suffix in FILE_SUFFIXES else None
    if suffix not in (None, form.suffix):
        kinds = ['a folder'] * form.is_folder + [f'a {form.suffix} file'] * bool(form.suffix)
        raise UsageError(f'An export to {to} is {" or ".join(kinds)}, not a {suffix} file.')
    if not (suffix or form.is_folder) and os.fspath(out):
        out = Path(out, f'{to}{form.suffix}')
    path = unused_path(out)
    if suffix and path.is_dir():
        raise UsageError(f'{path} is a folder. Choose another name for the file.')

    encoder = _encoder(checkpoint, img_size, teacher, model_overrides(cfg_options or {}))
    with staged(path, is_folder=form.is_folder and not suffix) as draft:
        form.write(encoder, draft)
    print(f'Wrote {path}. To load it:\n{form.usage(encoder, path)}')
    return path


def _encoder(
    source: Source, img_size: int | tuple[int, int] | None, teacher: bool, overrides: dict[str, Any]
) -> Encoder:
    contents = read_checkpoint(source)
    settings = model_settings(contents, source, overrides, encoder_only=True)
    if teacher:
        contents = native.with_teacher_as_student(contents, source)
    model = build_model(contents, settings)
    backbone, weights = model.backbone, model.state_dict()
    size = as_sides(backbone.img_size if img_size is None else img_size)
    weights['backbone.pos_embed'] = resize_pos_embed(
        weights['backbone.pos_embed'], backbone.grid, patch_grid(size, backbone.patch_size)
    )
    return Encoder(
        weights,
        backbone.settings['arch'],
        size,
        backbone.patch_size,
        **{
            name: values * (backbone.in_channels // len(values))
            for name, values in model.data_preprocessor.settings.items()
        },
        norm_eps=NORM_EPS,
        assumed=still_assumed(contents, overrides),
        is_mae=any(ancestor['is_mae'] for ancestor in lineage_from(contents, source)),
    )
