"""Whole runs test the other repairs: CPU ranks and the stale store in tools/, the accumulated rate
and the log buffers in engine/, and OpenCV's paths in datasets/test_awkward_files.py."""

import multiprocessing
import os
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mmengine.config import Config
from mmpretrain.utils import dependency

import hpm_mm
from hpm_mm.checkpoints.files import write_file
from hpm_mm.compat.config_text import config_text, parse_option_value
from hpm_mm.compat.missing_ops import has_compiled_ops
from hpm_mm.compat.mlflow_files import allow_default_mlflow_store
from hpm_mm.compat.multimodal import disable_broken_multimodal
from hpm_mm.compat.padded_shape import PadKeepingShape
from tests.builders import ROOT, run

PIECES = ['{', '{{', '}}', ' fileDirname ', '$HOME:x', '_base_.a', '\\', "'", '"', '\n', 'é']


def test_import_is_quiet_beside_transformers_and_pycocotools():
    pytest.importorskip('transformers')
    pytest.importorskip('pycocotools')
    code = 'import hpm_mm, mmpretrain.registry as r; print(r.MODELS.get("HPM").__name__)'
    assert run(sys.executable, '-c', code) == 'HPM\n'


def test_a_run_without_a_compiler_prints_no_upstream_noise(config_file, monkeypatch, capfd):
    monkeypatch.setenv('PATH', '')
    hpm_mm.train(config_file, work_dir='run', cfg_options={'train_cfg.max_epochs': 1})
    output = ''.join(capfd.readouterr())
    assert 'Saving checkpoint' in output
    assert 'not found' not in output
    assert 'will be deprecated' not in output


@pytest.mark.parametrize('is_new', [False, True])
def test_multimodal_models_go_only_with_a_new_transformers(monkeypatch, is_new):
    monkeypatch.setattr(dependency, 'WITH_MULTIMODAL', True)
    monkeypatch.setattr(dependency, 'satisfy_requirement', lambda _: is_new)
    disable_broken_multimodal()
    assert dependency.WITH_MULTIMODAL is not is_new


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=6).map(''.join))
def test_any_path_survives_a_saved_config(text):
    paths = [text, '{{ fileDirname }}', '{{$HOME:x}}', '{{_base_.a}}']
    Path('saved.py').write_bytes(config_text(Config(dict(paths=paths))).encode())
    assert Config.fromfile('saved.py').paths == paths


def test_a_path_option_stays_whole():
    assert parse_option_value('a.data_root', 'my photos, 2024 (1)') == 'my photos, 2024 (1)'
    assert parse_option_value('work_dir', '2024') == '2024'
    assert parse_option_value('a.hard_share', '(0, 0.5)') == (0, 0.5)


def test_padding_leaves_the_images_own_shape_for_boxes_to_be_clipped_to():
    results = PadKeepingShape(size=(8, 6))(dict(img=np.ones((3, 4, 3), np.uint8), img_shape=(3, 4)))
    assert (results['img'].shape, results['img_shape']) == ((6, 8, 3), (3, 4))


def test_a_segmenter_starts_without_upstream_noise(benchmark):
    output = run(sys.executable, ROOT / 'tools/train.py', benchmark('segment'))
    assert 'mIoU' in output
    assert 'UserWarning: ``' not in output
    assert 'avg_non_ignore' not in output
    assert 'WARNING' not in output


@pytest.mark.skipif(has_compiled_ops(), reason='mmpretrain has always imported mmdet here')
def test_pretraining_imports_nothing_downstream_and_leaves_it_importable():
    code = 'import sys, hpm_mm; print(*sys.modules); import mmdet.models, mmseg.models'
    assert not {'mmdet', 'mmseg', 'hpm_mm.transfer'} & set(run(sys.executable, '-c', code).split())


@pytest.mark.parametrize(
    ('more', 'allowed'), [({}, 'true'), (dict(tracking_uri='sqlite://'), None)]
)
def test_mlflow_may_use_a_folder_only_where_mmengine_gives_it_one(more, allowed):
    with mock.patch.dict(os.environ, clear=True):
        allow_default_mlflow_store(dict(vis_backends=[dict(type='MLflowVisBackend', **more)]))
        assert os.environ.get('MLFLOW_ALLOW_FILE_STORE') == allowed


def test_no_loader_worker_outlives_its_run(config_file):
    before = set(multiprocessing.active_children())
    runner = hpm_mm.train(config_file, cfg_options={'train_dataloader.num_workers': 2})
    assert runner.train_dataloader.persistent_workers
    assert set(multiprocessing.active_children()) <= before


def test_a_checkpoint_goes_straight_to_its_file(config_file):
    with mock.patch('torch.save', wraps=torch.save) as save:
        hpm_mm.train(config_file, work_dir='run', cfg_options={'train_cfg.max_epochs': 1})
    assert [Path(call.args[1].name).parent.name for call in save.call_args_list] == ['run']


@pytest.mark.skipif(not os.path.exists('/dev/full'), reason='needs a device that is always full')
def test_a_full_disk_shows_as_one():
    with pytest.raises(OSError, match='No space left'):
        write_file(dict(weights=torch.zeros(10**6)), '/dev/full')


def test_runs_that_start_in_one_second_share_no_log(config_file):
    with mock.patch('mmengine.runner.runner.time', wraps=time) as clock:
        clock.time.return_value = 1e9
        for name in ('first', 'second'):
            hpm_mm.train(config_file, work_dir=name, cfg_options={'train_cfg.max_epochs': 1})
    for name in ('first', 'second'):
        [log], [values] = Path(name).glob('*/*.log'), Path(name).glob('*/*/scalars.json')
        assert log.parent.name.startswith('200109')
        assert log.read_text().count('Epoch(train)') == values.read_text().count('"loss"') == 1
