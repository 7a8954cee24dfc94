import pytest
import torch
from hypothesis import settings
from mmengine.logging import MessageHub, MMLogger

import hpm_mm
from tests.builders import tiny_config, write_photos

settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile('seeded')
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded_in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    # mmengine would hand a run the logger of one that had its name in the same second.
    for shared in (MMLogger, MessageHub):
        shared._instance_dict.clear()


@pytest.fixture(scope='session')
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp('photos'), count=16)


@pytest.fixture(scope='session')
def config_file(tmp_path_factory, photos):
    """The ViT-B config, shrunk: 4 epochs of 4 steps."""
    path = tmp_path_factory.mktemp('config') / 'tiny.py'
    tiny_config(photos).dump(path)
    return path


@pytest.fixture(scope='session')
def finished_run(tmp_path_factory, config_file):
    """The work dir of `config_file`, with every epoch's checkpoint. Tests must not change it."""
    work_dir = tmp_path_factory.mktemp('run')
    hpm_mm.train(config_file, work_dir=work_dir)
    return work_dir
