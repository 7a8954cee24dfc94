"""Whole runs of a tiny model."""

import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.runner import Runner
from PIL import Image

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.apis import list_configs, load_config
from hpm_mm.datasets import read_central_crop
from tests.builders import assert_identical, read_raw, tiny_config
from tests.spy import SPY_OPTIONS, spy_records

WEIGHT = 'backbone.layers.0.attn.qkv.weight'


def train_stock(config_file, work_dir, cfg_options):
    cfg = load_config(config_file)
    cfg.merge_from_dict({'work_dir': work_dir, **cfg_options})
    Runner.from_cfg(cfg).train()


@pytest.mark.parametrize(
    ('name', 'arch', 'epochs', 'total_batch'),
    [
        ('hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k', 'base', 200, 2048),
        ('hpm_vit-base-p16_8xb32-amp-coslr-800e_in1k', 'base', 800, 256),
        ('hpm_vit-large-p16_8xb256-amp-coslr-200e_in1k', 'large', 200, 2048),
        ('hpm_vit-large-p16_8xb32-amp-coslr-800e_in1k', 'large', 800, 256),
    ],
)
def test_configs_are_what_their_names_say(name, arch, epochs, total_batch):
    cfg = load_config(name)
    assert (cfg.model.backbone.arch, cfg.train_cfg.max_epochs) == (arch, epochs)
    assert 8 * cfg.train_dataloader.batch_size == total_batch
    assert cfg.auto_scale_lr == dict(enable=True, base_batch_size=256)
    assert (cfg.optim_wrapper.optimizer.lr, cfg.param_scheduler.warmup_epochs) == (1.5e-4, 40)


@pytest.mark.parametrize(
    'name', [name for name in list_configs() if re.match(r'hpm_vit-\w+-p16_', name)]
)
def test_a_stock_runner_trains_each_config_as_ours_does(name, photos, finished_run):
    cfg = tiny_config(photos, name)
    cfg.work_dir = 'stock'
    Runner.from_cfg(cfg).train()
    assert_identical(*(hpm_mm.load_model(run).state_dict() for run in ('stock', finished_run)))


def test_a_checkpoint_is_plain_and_describes_itself(finished_run):
    checkpoint = read_raw(finished_run / 'epoch_4.pth')
    ours = checkpoint['meta']['hpm_mm']
    assert ours['format_version'] == 1
    assert ours['model']['data_preprocessor']['mean'] == [123.675, 116.28, 103.53]
    assert WEIGHT in checkpoint['state_dict']
    assert [path.name for path in finished_run.glob('*.py')] == ['tiny.py']


def test_hard_share_and_teacher_follow_their_formulas(config_file):
    hpm_mm.train(config_file, work_dir='run', cfg_options=SPY_OPTIONS)
    records = spy_records('run')
    assert [record['num_hard'] for record in records[::4]] == [1, 3, 4, 6]
    teacher, momentum = records[0]['before'][WEIGHT], 1 - 10 / 16
    for record in records:
        teacher = momentum * teacher + (1 - momentum) * record['after'][WEIGHT]
        torch.testing.assert_close(record['after'][f'teacher.{WEIGHT}'], teacher, rtol=0, atol=1e-7)


@pytest.mark.parametrize('train', [hpm_mm.train, train_stock])
def test_accumulation_gives_the_same_rates_crops_and_teacher_updates(config_file, train):
    for size, counts in ((6, 1), (2, 3)):
        options = {'train_dataloader.batch_size': size, 'optim_wrapper.accumulative_counts': counts}
        train(config_file, work_dir=f'by{size}', cfg_options={**options, **SPY_OPTIONS})
    whole, parts = spy_records('by6'), spy_records('by2')

    assert max(record['rate'] for record in whole) == pytest.approx(1.5e-4 * 6)
    assert [r['rate'] for r in parts[2::3]] == pytest.approx([r['rate'] for r in whole])
    assert_identical(*(torch.cat([r['inputs'] for r in records]) for records in (whole, parts)))
    key = f'teacher.{WEIGHT}'
    moved = [not record['before'][key].equal(record['after'][key]) for record in parts]
    assert moved == [False, False, True] * len(whole)


def test_the_teacher_moves_once_for_each_optimiser_step(config_file, monkeypatch):
    momenta = []
    monkeypatch.setattr(
        'hpm_mm.models.teacher.Teacher.follow', lambda _, __, momentum: momenta.append(momentum)
    )
    options = {'train_dataloader.batch_size': 1, 'optim_wrapper.accumulative_counts': 4}
    hpm_mm.train(config_file, work_dir='run', cfg_options=options)
    assert momenta == [0] + [1 - 10 / 16] * 16


def test_size_and_patch_overrides_reach_every_part(config_file):
    options = {'model.backbone.img_size': (24, 48), 'model.backbone.patch_size': 6, **SPY_OPTIONS}
    hpm_mm.train(config_file, work_dir='run', cfg_options=options)
    record = spy_records('run')[0]
    assert record['inputs'].shape == (4, 3, 24, 48)
    assert record['masked'].shape == (4, 24)
    assert hpm_mm.load_model('run').neck.reconstructor.output.out_features == 6 * 6 * 3


def test_the_teacher_learns_that_noise_is_harder_than_flat(config_file):
    rng = np.random.default_rng(0)
    Path('images').mkdir()
    for index in range(48):
        image = np.full((32, 32, 3), 40, dtype=np.uint8)
        image[:16] = rng.integers(256, size=(16, 32, 3))
        Image.fromarray(np.rot90(image, index)).save(f'images/{index}.png')
    options = {
        'train_dataloader.dataset.data_root': 'images',
        'train_dataloader.dataset.crop_area': (1, 1),
        'train_dataloader.batch_size': 16,
        'train_cfg.max_epochs': 120,
        'default_hooks.checkpoint.interval': 1000,
    }
    hpm_mm.train(config_file, work_dir='run', cfg_options=options)

    model = hpm_mm.load_model('run')
    pixels = torch.stack([read_central_crop(f'images/{n}.png', (32, 32)) for n in range(48)])
    scores = model.predict_difficulty(model.data_preprocessor.normalize(pixels))
    # The noise is on each side in turn, so position alone cannot tell.
    noise_on_top = torch.stack([grid.rot90(-turns) for turns, grid in enumerate(scores)])
    noise, flat = noise_on_top.flatten(1).chunk(2, dim=1)
    assert (noise[:, :, None] > flat[:, None, :]).float().mean() > 0.8


def test_short_epochs_are_not_all_saved(config_file, monkeypatch):
    save = torch.save
    monkeypatch.setattr(torch, 'save', lambda *arguments: (time.sleep(0.1), save(*arguments)))
    options = {'default_hooks.checkpoint.max_time_share': 1e-4}
    hpm_mm.train(config_file, work_dir='run', cfg_options=options)
    assert sorted(path.name for path in Path('run').glob('*.pth')) == ['epoch_1.pth', 'epoch_4.pth']


def test_diverged_weights_are_never_saved(config_file):
    with pytest.raises(UsageError, match=r'diverged.*loss_rec was not finite'):
        hpm_mm.train(config_file, work_dir='run', cfg_options={'optim_wrapper.optimizer.lr': 1e20})
    assert not list(Path('run').glob('*.pth'))


@pytest.mark.parametrize('workers', [0, 1])
def test_bad_files_are_skipped_and_named_once(config_file, photos, workers, capsys):
    images = Path(shutil.copytree(photos, 'images'))
    (images / 'empty.jpg').touch()
    (images / 'text.jpg').write_text('no image')
    (images / 'cut.jpg').write_bytes((images / 'more' / '0.JPG').read_bytes()[:-60])
    options = {
        'train_dataloader.dataset.data_root': 'images',
        'train_dataloader.num_workers': workers,
    }
    hpm_mm.train(config_file, work_dir='run', cfg_options=options)
    output = capsys.readouterr().out
    assert [output.count(f'Skipped: images/{n}.jpg') for n in ('empty', 'text', 'cut')] == [1] * 3
    assert 'skipped in all: 3' in output


def test_a_mostly_bad_folder_stops_the_run(config_file, photos):
    images = Path(shutil.copytree(photos, 'images'))
    for index in range(20):
        (images / f'empty{index}.jpg').touch()
    options = {'train_dataloader.dataset.data_root': 'images'}
    with pytest.raises(UsageError, match='Most files in images are unreadable'):
        hpm_mm.train(config_file, work_dir='run', cfg_options=options)


def test_a_run_without_the_ema_hook_is_refused(config_file):
    with pytest.raises(UsageError, match='HPMEMAHook'):
        hpm_mm.train(config_file, work_dir='run', cfg_options={'custom_hooks': []})


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU and HPM_TEST_GPU=1')
@pytest.mark.parametrize('precision', ['auto', 'float16'])
def test_mixed_precision_on_a_gpu_ends_near_float32(config_file, finished_run, precision):
    hpm_mm.train(config_file, work_dir='run', cfg_options={'optim_wrapper.precision': precision})
    images, mask = torch.randn(4, 3, 32, 32), torch.arange(16).expand(4, -1) % 4 > 0
    mixed, exact = (hpm_mm.load_model(run).loss(images, mask=mask) for run in ('run', finished_run))
    torch.testing.assert_close(mixed, exact, rtol=0.05, atol=0)


@pytest.mark.parametrize('max_norm', [0.01, 1e6])
def test_clipping_by_the_guards_norm_is_pytorchs(config_file, max_norm):
    options = {'train_cfg.max_epochs': 1, 'optim_wrapper.clip_grad.max_norm': max_norm}
    stock = options | {'optim_wrapper.clip_grad.norm_type': 2}
    runs = [
        hpm_mm.train(config_file, work_dir=name, cfg_options=each).message_hub.log_scalars
        for name, each in dict(ours=options, stock=stock).items()
    ]
    assert runs[0]['train/grad_norm'].current() == pytest.approx(
        runs[1]['train/grad_norm'].current(), rel=1e-3
    )
    ours, theirs = (
        read_raw(f'{run}/epoch_1.pth')['optimizer']['state'][0]['exp_avg']
        for run in ('ours', 'stock')
    )
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()
