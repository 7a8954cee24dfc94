"""`hpm publish`: from a run to a release folder in the style of OpenMMLab's model zoo."""

import datetime
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpm_mm.apis.outputs import staged, unused_path
from hpm_mm.apis.publishing.card import model_card
from hpm_mm.apis.publishing.metafile import metafile_text
from hpm_mm.apis.publishing.release import prepare_release
from hpm_mm.checkpoints.download import is_url, sha256_of
from hpm_mm.checkpoints.files import write_file
from hpm_mm.checkpoints.public_names import without_secrets
from hpm_mm.checkpoints.sources import Source
from hpm_mm.checkpoints.zoo import METAFILE_NAME
from hpm_mm.errors import UsageError


def publish(
    checkpoint: Source,
    out_dir: str | os.PathLike[str],
    *,
    name: str | None = None,
    url: str | None = None,
    encoder_only: bool = False,
    teacher: bool = False,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Write weights, config, log, metafile and model card, and return the weights' path.

    Args:
        name: The model's name in the zoo. By default it is made from the model, run and data.
        url: That of the folder from which the weights will be served.
        encoder_only: Leave out the decoders.
        teacher: Take the teacher's weights in place of the student's.
        cfg_options: Settings under `model.` that another project's file does not record.
    """
    if name is not None and not re.fullmatch(r'[a-z0-9][a-z0-9_-]{0,149}', name):
        raise UsageError(
            f'--name takes up to 150 lower-case letters, digits, - and _: not {name!r}.'
        )
    if url is not None and not (is_url(url) and url == without_secrets(url)):
        raise UsageError(
            "--url must be a folder's http or https address, with no login or query in it."
        )
    folder = unused_path(out_dir)
    release = prepare_release(checkpoint, name, encoder_only, teacher, cfg_options or {})

    with staged(folder, is_folder=True) as draft:
        write_file(release.checkpoint, draft / 'weights')
        sha256 = sha256_of(draft / 'weights')
        file_name = f'{release.name}_{datetime.date.today():%Y%m%d}-{sha256[:8]}.pth'
        (draft / 'weights').rename(draft / file_name)
        location = f'{url.rstrip("/")}/{file_name}' if url else file_name
        texts = {
            f'{release.name}.py': release.checkpoint['meta']['cfg'],
            f'{release.name}.log': release.log,
            METAFILE_NAME: metafile_text(release, location),
            'README.md': model_card(release, location, sha256),
        }
        for text_name, text in texts.items():
            if text:
                (draft / text_name).write_text(text, encoding='utf-8')
    print(f'Weights     {folder / file_name}\nModel card  {folder / "README.md"}')
    starts = [ancestor['name'] for ancestor in release.header['lineage']]
    if names := list(filter(None, [release.data_name, *release.record['knn'], *starts])):
        print(f'It names    {", ".join(names)}')
    return folder / file_name
