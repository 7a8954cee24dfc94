"""What a run reports about itself."""

import io
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import spearmanr
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.datasets import HPMImageFolder, read_central_crop
from hpm_mm.engine.history import read_history
from hpm_mm.engine.hooks.paced import PacedHook
from hpm_mm.models.inspection import score_images
from tests.builders import (
    ROOT,
    assert_identical,
    error_of,
    hpm,
    metrics_of,
    run,
    tiny_model,
    write_photos,
)

ALWAYS = {
    'default_hooks.curves': dict(type='CurvesHook'),
    'default_hooks.logger.interval': 1,
    **{f'default_hooks.{name}.max_time_share': 1 for name in ('monitor', 'panel', 'knn')},
}
SCORES = ('loss_rec', 'spearman', 'spearman_variance')


def test_the_scores_are_the_loss_and_scipys_correlations_under_masks_that_never_change():
    model = tiny_model(data_preprocessor=dict(mean=[128], std=[64])).eval()
    contrast = torch.rand(5, 1, 4, 4).repeat_interleave(8, 2).repeat_interleave(8, 3)
    pixels, calls = (255 * contrast * torch.rand(5, 3, 32, 32)).byte(), []
    model.neck.register_forward_hook(
        lambda _, inputs, outputs: calls.append((inputs[2], outputs[0]))
    )
    scores = score_images(model, pixels, batch_size=5)

    [(mask, guesses)], images = calls, (pixels.float() - 128) / 64
    rows = []
    for image, masked, guess in zip(images, mask.masked.tolist(), guesses, strict=True):
        tiles = [image[:, n // 4 * 8 :, n % 4 * 8 :][:, :8, :8].permute(1, 2, 0) for n in masked]
        errors = (torch.stack(tiles).flatten(1) - guess).square().mean(dim=1)
        difficulty = model.predict_difficulty(image[None]).flatten()[masked]
        variance = [tile.var(dim=(0, 1)).mean() for tile in tiles]
        rows.append([errors.mean(), *(spearmanr(x, errors)[0] for x in (difficulty, variance))])
    assert scores == pytest.approx(dict(zip(SCORES, np.mean(rows, axis=0), strict=True)), abs=1e-5)
    assert score_images(model, pixels, batch_size=2) == pytest.approx(scores, abs=1e-5)


def test_tensorboard_gets_every_figure_and_watching_changes_nothing(
    config_file, finished_run, labelled
):
    options = {
        'visualizer.vis_backends': [dict(type='TensorboardVisBackend')],
        'default_hooks.knn.data_root': str(labelled['classify']),
    }
    runner = hpm_mm.train(config_file, work_dir='run', cfg_options=ALWAYS | options)
    assert_identical(*(hpm_mm.load_model(each).state_dict() for each in ('run', finished_run)))

    events = EventAccumulator(f'{runner.log_dir}/vis_data', dict(images=0, scalars=0)).Reload()
    metrics, history = metrics_of('run'), read_history(Path('run'))
    watched = [*(f'training_images/{name}' for name in SCORES), 'accuracy/top1']
    for name in watched:
        logged = {event.step: event.value for event in events.Scalars(name)}
        assert list(logged) == list(range(17))
        assert logged == pytest.approx(history[name], abs=1e-5)
        assert metrics[name] == history[name][16]
    for name in ('hard_share', 'teacher_momentum', 'lr', 'images_per_second', 'data_wait_share'):
        assert events.Scalars(name)[-1].value == pytest.approx(metrics[name], rel=1e-5)
    assert events.Scalars('grad_norm')[0].value == pytest.approx(history['grad_norm'][1])
    assert (metrics['hard_share'], metrics['teacher_momentum']) == (0.5, 1 - 10 / 16)
    assert metrics['accuracy/top1'] == hpm_mm.knn('run', labelled['classify'])['accuracy/top1']

    encoded = [event.encoded_image_string for event in events.Images('hard_patches.png')]
    first, *_, last = (np.asarray(Image.open(io.BytesIO(each))) for each in encoded)
    assert np.array_equal(last, Image.open('run/hard_patches.png'))
    assert np.array_equal(first[:, :230], last[:, :230])
    assert not np.array_equal(first, last)
    assert np.asarray(Image.open('run/training_curves.png')).std() > 10


def test_a_slow_loader_shows_as_waiting_and_a_slow_look_does_not(config_file, monkeypatch):
    clock = [0.0]

    def taking(seconds, function):
        def slow(*arguments, **more):
            clock[0] += seconds
            return function(*arguments, **more)

        return slow

    monkeypatch.setattr(
        'mmengine.hooks.iter_timer_hook.time', SimpleNamespace(time=lambda: clock[0])
    )
    monkeypatch.setattr(
        'hpm_mm.engine.hooks.paced.time', SimpleNamespace(monotonic=lambda: clock[0])
    )
    monkeypatch.setattr(HPMImageFolder, '__getitem__', taking(0.25, HPMImageFolder.__getitem__))
    monkeypatch.setattr(hpm_mm.models.HPM, 'loss', taking(3, hpm_mm.models.HPM.loss))
    monkeypatch.setattr('hpm_mm.engine.hooks.monitor.score_images', taking(50, score_images))
    hpm_mm.train(config_file, work_dir='run', cfg_options=ALWAYS)
    metrics = metrics_of('run')
    assert metrics['images_per_second'] == pytest.approx(1, abs=1e-3)
    assert metrics['data_wait_share'] == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize('look_seconds', [0.1, 3, 20, 45])
def test_looks_are_spread_out_and_keep_to_their_share(look_seconds, monkeypatch):
    clock, steps = [0.0], []

    class Slow(PacedHook):
        def look(self, runner, step):
            clock[0] += look_seconds
            steps.append(step)

    monkeypatch.setattr(
        'hpm_mm.engine.hooks.paced.time', SimpleNamespace(monotonic=lambda: clock[0])
    )
    runner, hook = mock.MagicMock(iter=0, max_iters=10_000), Slow(max_time_share=0.01)
    runner.optim_wrapper._accumulative_counts = 4
    hook.before_train(runner)
    for runner.iter in range(10_000):
        clock[0] += 1
        hook.after_train_iter(runner)
    runner.iter += 1
    hook.after_train(runner)

    assert len(steps) * look_seconds <= 0.01 * clock[0]
    assert len(steps) >= 0.7 * min(100 / look_seconds, 200)
    assert (steps[0], steps[-1], sum(step % 4 for step in steps)) == (0, 10_000, 0)
    assert np.diff(steps).max() < 2 * 10_000 / (len(steps) - 1)


def test_a_resume_keeps_the_history_before_it_and_drops_what_it_does_again(config_file):
    hpm_mm.train(config_file, work_dir='run', cfg_options=ALWAYS)
    whole = read_history(Path('run'))['training_images/loss_rec']
    with open('run/history.jsonl', 'a') as file:
        file.write('{"iter": 9, "lo')
    rarely = ALWAYS | {'default_hooks.monitor.max_time_share': 0}
    hpm_mm.train(config_file, work_dir='run', resume='run/epoch_2.pth', cfg_options=rarely)
    resumed = read_history(Path('run'))['training_images/loss_rec']
    assert resumed == {step: whole[step] for step in [*range(9), 16]}


def test_two_ranks_report_once_and_share_the_neighbours(config_file, labelled, env):
    options = [
        f'default_hooks.knn.data_root={labelled["classify"]}',
        'default_hooks.curves.type=CurvesHook',
        'default_hooks.knn.max_time_share=1',
        'model.target_generator.type=EMATarget',
    ]
    run(
        ROOT / 'tools/dist_train.sh',
        config_file,
        2,
        '--work-dir=run',
        '--cfg-options',
        *options,
        **env,
    )
    assert Path('run/history.jsonl').read_text().count('accuracy/top1') == 9
    expected = hpm_mm.knn('run', labelled['classify'])['accuracy/top1']
    assert metrics_of('run')['accuracy/top1'] == expected


def paths_of(root, **options):
    dataset = HPMImageFolder(root, **options)
    packs = dataset.paths, dataset.held_out
    return [{str(Path(pack[i]).relative_to('data')) for i in range(len(pack))} for pack in packs]


def test_held_out_images_are_never_trained_on():
    write_photos(Path('data/train'), 20)
    everything, none = paths_of('data/train')
    assert (len(everything), none) == (20, set())
    kept, held_out = paths_of('data/train', num_held_out=4)
    assert (len(held_out), kept) == (4, everything - held_out)
    Path('data', min(kept)).unlink()
    assert paths_of('data/train/', num_held_out=4)[1] == held_out

    kept, held_out = paths_of('data/train', held_out_dir='data/train/more')
    assert {'more' in path for path in kept} == {False}
    assert {'more' in path for path in held_out} == {True}
    write_photos(Path('data/val'), 3)
    Path('data/train/linked').symlink_to('../val')
    assert paths_of('data/train', held_out_dir='data/train/linked')[0] == kept | held_out
    Path('data/train/linked').unlink()
    assert paths_of('data/train')[1] == {'val/more/0.JPG', 'val/1.png', 'val/more/2.JPG'}
    with pytest.raises(UsageError, match='none is left'):
        paths_of('data/train', held_out_dir='data')
    with pytest.raises(UsageError, match='none is left'):
        paths_of('data/val', num_held_out=3)


def test_the_held_out_loss_is_of_the_val_folder_without_its_bad_files(config_file, photos):
    shutil.copytree(photos, 'data/train')
    Path('data/val').mkdir()
    Path('data/val/empty.jpg').touch()
    Image.effect_noise((40, 40), 60).save('data/val/noise.png')
    hpm_mm.train(config_file, work_dir='run', cfg_options=ALWAYS | {'data_root': 'data/train'})
    assert 'empty.jpg' in Path('run/skipped_files.txt').read_text()
    pixels = read_central_crop('data/val/noise.png', (32, 32))[None]
    expected = score_images(hpm_mm.load_model('run'), pixels, 1)
    assert [metrics_of('run')[f'held_out/{name}'] for name in SCORES] == [*expected.values()]


def test_pretrain_sets_a_few_images_aside_and_takes_labelled_ones(capsys, labelled):
    write_photos(Path('many'), 320)
    small = ('many', '--img-size', 16, '--patch-size', 8, '--epochs', 1, '--batch-size', 152)
    assert 'expected layout' in error_of(capsys, 'pretrain', *small, '--knn', 'many')
    hpm('pretrain', *small, '--knn', labelled['classify'], '--work-dir', 'run')
    output = capsys.readouterr().out
    assert '304 in' in output
    assert f'held out: loss_rec {metrics_of("run")["held_out/loss_rec"]:.3f}' in output
    assert f'k-NN: top1 {metrics_of("run")["accuracy/top1"]:.3f}' in output


def test_a_backend_that_is_not_installed_is_named(config_file, capsys):
    option = 'visualizer.vis_backends.0.type=WandbVisBackend'
    with mock.patch.dict('sys.modules', wandb=None):
        assert 'needs wandb' in error_of(capsys, 'train', config_file, '--cfg-options', option)


def test_each_monitor_can_be_switched_off(photos):
    off = {f'default_hooks.{name}': None for name in ('monitor', 'knn', 'panel', 'curves')}
    work_dir = hpm_mm.pretrain(photos, img_size=16, patch_size=8, epochs=1, cfg_options=off)
    assert not [*work_dir.glob('*.png'), *work_dir.glob('*.json*')]


def test_visualize_saves_the_maps_as_arrays(finished_run, photos):
    hpm('visualize', finished_run, photos / '1.png', '--out', 'out', '--arrays')
    model = hpm_mm.load_model(finished_run)
    images = model.data_preprocessor.normalize(read_central_crop(photos / '1.png', (32, 32))[None])
    assert_identical(
        torch.from_numpy(np.load('out/1.hpm.npy')), model.predict_difficulty(images)[0]
    )
