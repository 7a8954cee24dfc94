import shutil
import sys
from pathlib import Path

import pytest
from mmpretrain.registry import MODELS

from hpm_mm.apis.target_names import PAPER_TARGETS
from hpm_mm.checkpoints import zoo
from tests.builders import ROOT, write_timm_vit


@pytest.fixture
def readers_folder(photos, labelled, finished_run, config_file, monkeypatch):
    """The current folder gets all that the manual takes a reader to have."""
    places = {
        photos: ['my_photos', 'more_photos'],
        labelled['classify']: ['my_classes', 'cifar10', 'data/imagenet'],
        labelled['detect']: ['my_boxes', 'data/coco'],
        labelled['segment']: ['my_regions', 'data/ade/ADEChallengeData2016'],
        finished_run: ['work_dirs/demo', 'facebook/vit-mae-base'],
        ROOT / 'configs': ['configs'],
    }
    for source, names in places.items():
        for name in names:
            shutil.copytree(source, name)
    for name in ('a.jpg', 'b.jpg'):
        shutil.copy(photos / 'more/0.JPG', name)
    write_timm_vit('dino')
    shutil.copy('dino/model.safetensors', 'dino.safetensors')
    monkeypatch.setitem(PAPER_TARGETS, 'dino', str(Path('dino').resolve()))
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    zoo.entries().pop('photos-vit', None)
    sys.modules.pop('my_masks', None)
    MODELS.module_dict.pop('CentreMasking', None)
