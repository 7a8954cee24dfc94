import json
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hpm_mm
from hpm_mm.apis import load_config
from hpm_mm.apis.comparing.report import write_report
from hpm_mm.datasets import list_images
from hpm_mm.datasets.images import evaluation_crop, read_image
from hpm_mm.engine.hooks.stop import StopHook
from hpm_mm.evaluation import linear_predictions
from tests.builders import (
    ROOT,
    TINY_ARCH,
    assert_identical,
    error_of,
    hpm,
    metrics_of,
    read_raw,
    run,
    training_state,
)

SMALL = {
    **{f'model.backbone.arch.{key}': value for key, value in TINY_ARCH.items()},
    'model.neck.embed_dims': 16,
    'model.neck.num_layers': 3,
    'optim_wrapper.precision': 'float32',
    'default_hooks.curves.max_time_share': 0,
}
OPTIONS = ['--patch-size=16', '--epochs=2', '--batch-size=4', '--cfg-options']
OPTIONS += [f'{key}={value}' for key, value in SMALL.items()]
TRAINED = ['mae', 'mae-same-time', 'random-masks', 'variance', 'fast', 'hpm']


@pytest.fixture(scope='module')
def compared(tmp_path_factory, labelled):
    """The work dir of one seed. Tests must not change it."""
    work_dir = tmp_path_factory.mktemp('compared')
    command = [sys.executable, ROOT / 'tools/compare.py', labelled['classify']]
    run(*command, '--seeds=1', '--work-dir', work_dir, *OPTIONS)
    return work_dir


def result_of(work_dir, name, seed=0):
    return json.loads(Path(work_dir, name, f'seed-{seed}', 'result.json').read_text())


def test_each_variant_is_what_its_label_says(compared, labelled):
    found = {}
    for name in TRAINED:
        folder = compared / name / 'seed-0'
        model, cfg = hpm_mm.load_model(folder), load_config(folder / 'hpm_pretrain.py')
        depth = model.neck.predictor and len(model.neck.predictor.layers)
        found[name] = depth, model.teacher is not None, metrics_of(folder)['hard_share']
        assert cfg.train_dataloader.dataset.data_root == str(labelled['classify'] / 'train')
        assert (cfg.train_dataloader.batch_size, model.backbone.img_size) == (4, (48, 48))
        assert (
            read_raw(hpm_mm.checkpoints.locate_checkpoint(folder))['meta']['epoch']
            == (result_of(compared, name)['epochs'])
        )
    assert found == {
        'mae': (None, False, 0),
        'mae-same-time': (None, False, 0),
        'random-masks': (3, False, 0),
        'variance': (3, False, 0.5),
        'fast': (2, True, 0.5),
        'hpm': (3, True, 0.5),
    }


def test_the_probe_is_fitted_on_the_mean_patch_token_of_the_training_images(compared, labelled):
    model = hpm_mm.load_model(compared / 'hpm/seed-0')

    def read(split):
        paths = list_images(labelled['classify'] / split)
        crops = np.stack([evaluation_crop(read_image(path), (48, 48)) for path in paths])
        images = model.data_preprocessor.normalize(torch.tensor(crops).permute(0, 3, 1, 2))
        labels = [['blue', 'green', 'red'].index(Path(path).parent.name) for path in paths]
        return model.extract_feat(images)[-1][:, 1:].mean(1).detach(), torch.tensor(labels)

    (bank, bank_labels), (queries, labels) = read('train'), read('val')
    weights = (torch.cosine_similarity(queries[:, None], bank[None], dim=-1) / 0.07).exp()
    guesses = dict(
        knn=(weights @ torch.eye(3)[bank_labels]).argmax(1),
        probe=linear_predictions(bank, bank_labels, queries),
    )
    for key, guess in guesses.items():
        expected = 100 * (guess == labels).float().mean().item()
        assert metrics_of(compared)[f'hpm/{key}'] == pytest.approx(expected)


def test_mae_gets_the_epochs_that_fill_hpms_time(compared, labelled):
    shutil.copytree(compared, 'copy')
    shutil.rmtree('copy/mae-same-time')
    for name, seconds in dict(hpm=13, mae=5).items():
        result = result_of('copy', name) | dict(seconds=seconds)
        Path('copy', name, 'seed-0/result.json').write_text(json.dumps(result))
    means = hpm_mm.compare(labelled['classify'], seeds=2, work_dir='copy', resume=True)
    assert means['mae-same-time/epochs'] == 6
    first, second = (read_raw(f'copy/mae-same-time/seed-{seed}/epoch_6.pth') for seed in (0, 1))
    assert (first['meta']['seed'], second['meta']['seed']) == (0, 1)


def test_an_interrupted_comparison_ends_as_an_unbroken_one(compared, labelled, monkeypatch, capsys):
    def stop_in_the_second_run(self, runner):
        return signal.SIGTERM * ('/mae/' in runner.work_dir and runner.iter == 2)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(StopHook, '_signal_on_any_rank', stop_in_the_second_run)
        hpm('compare', labelled['classify'], '--seeds=1', *OPTIONS)
    [work_dir] = Path('work_dirs').iterdir()
    assert '| HPM | 1 | 2 |' in (work_dir / 'comparison.md').read_text()
    so_far = read_raw(work_dir / 'mae/seed-0/iter_3.pth')['message_hub']['runtime_info']
    capsys.readouterr()

    hpm('compare', labelled['classify'], '--seeds=1', '--resume')
    assert 'Run 1 of 7' not in capsys.readouterr().out
    for name in {*TRAINED} - {'mae-same-time'}:
        assert_identical(*(training_state(each / name / 'seed-0') for each in (work_dir, compared)))
    assert result_of(work_dir, 'untrained') == result_of(compared, 'untrained')
    assert result_of(work_dir, 'mae')['seconds'] > so_far['training_seconds'] > 0


def test_a_comparison_killed_before_any_checkpoint_keeps_its_settings(compared, labelled, capsys):
    Path('early').mkdir()
    shutil.copy(compared / 'plan.json', 'early')
    command = ['compare', labelled['classify'], '--work-dir=early', '--resume']
    assert 'has patch_size 16' in error_of(capsys, *command, '--patch-size=8')


def test_the_table_has_mean_and_sample_deviation():
    runs = [
        dict(epochs=4, seconds=10, knn=40, probe=50),
        dict(epochs=5, seconds=14, knn=41, probe=50),
    ]
    table = write_report({'mae-same-time': runs}, Path())
    assert '| MAE, same time | 2 | 4 to 5 | 12 ± 3 | 40.5 ± 0.7 | 50.0 |' in table
    assert Path('comparison.md').read_text(encoding='utf-8') == table
    assert (np.asarray(Image.open('comparison.png'))[..., :3] == (31, 119, 180)).all(-1).any()


@pytest.mark.parametrize(
    ('arguments', 'cause'),
    [
        ([], 'Continue it with --resume'),
        (['--resume', '--epochs=3'], 'has epochs 2, so it cannot resume with 3'),
        (['--resume', '--cfg-options', 'model.masking.ratio=0.5'], 'has cfg_options'),
        (['--cfg-options', 'model.head.pred_loss=None'], 'sets model.head.pred_loss itself'),
        (['--seeds=0'], '--seeds must be'),
    ],
)
def test_other_settings_never_mix_into_a_comparison(compared, labelled, capsys, arguments, cause):
    before = {path: path.stat().st_mtime_ns for path in compared.rglob('*')}
    command = ['compare', labelled['classify'], '--work-dir', compared, *arguments]
    assert cause in error_of(capsys, *command)
    assert before == {path: path.stat().st_mtime_ns for path in compared.rglob('*')}


def test_unlabelled_images_and_a_used_folder_are_refused(photos, labelled, capsys):
    assert 'has no train folder' in error_of(capsys, 'compare', photos)
    Path('mine').mkdir()
    Path('mine/comparison.md').write_text('notes')
    assert 'holds other files' in error_of(
        capsys, 'compare', labelled['classify'], '--work-dir=mine'
    )
