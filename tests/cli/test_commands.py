import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hpm_mm
from hpm_mm.apis import load_config
from tests.builders import AUTHORS_FILE, BASE_CONFIG, assert_identical, error_of, hpm, read_raw

SAVED = 'run/hpm_pretrain.py'
QUICK = ['--model', 'tiny', '--img-size', '16', '--patch-size', '4', '--batch-size', '8']


def test_the_demo_learns_and_says_what_it_does(capsys):
    hpm('pretrain', '--epochs', 60)
    output = capsys.readouterr().out
    assert re.search(r'60 epochs \(60 steps\), batch 8, rate [\d.]+, warm-up', output)
    assert re.search(r'Time +about \d+', output)
    assert '100%' in output
    assert 'mmengine' not in output
    losses = [float(value) for value in re.findall(r'loss_rec ([\d.]+)', output)]
    assert losses[-1] < 0.7 * losses[0]
    assert {'epoch_60.pth', 'hard_patches.png', 'hpm_pretrain.py', 'last_checkpoint'} <= {
        path.name for path in Path('work_dirs/demo').iterdir()
    }


def test_the_saved_config_repeats_the_run_whatever_the_folder_is_called(photos):
    images = shutil.copytree(photos, 'it\'s "my" {{ fileDirname }}, größe')
    hpm('pretrain', images, *QUICK, '--epochs', 2, '--seed', 3, '--work-dir', 'run')
    hpm('train', SAVED, '--work-dir', 'again')
    assert load_config(SAVED).randomness.seed == 3
    assert_identical(*(hpm_mm.load_model(name).state_dict() for name in ('run', 'again')))


def test_options_win_over_fitted_choices(photos):
    options = ['optim_wrapper.optimizer.lr=0.002', 'train_dataloader.batch_size=5']
    options += ['model.head.pred_loss=None', 'model.masking.learned=False']
    arguments = ['--model', 'tiny', '--img-size', '32x64', '--epochs', 1, '--work-dir', 'run']
    hpm('pretrain', photos, *arguments, '--cfg-options', *options)
    checkpoint, model = read_raw('run/epoch_1.pth'), hpm_mm.load_model('run')
    assert checkpoint['optimizer']['param_groups'][0]['initial_lr'] == 0.002
    assert checkpoint['meta']['iter'] == 16 // 5
    assert (model.backbone.grid, model.teacher) == ((8, 16), None)


@pytest.mark.parametrize(
    'given', ['train_dataloader.batch_size=2', 'optim_wrapper.accumulative_counts=4']
)
def test_the_total_batch_holds_when_one_factor_is_given(photos, given):
    options = ['--cfg-options', given, 'model.backbone.arch.num_layers=1']
    hpm('pretrain', photos, *QUICK, '--epochs', 1, '--work-dir', 'run', *options)
    cfg = load_config(SAVED)
    assert (cfg.train_dataloader.batch_size, cfg.optim_wrapper.accumulative_counts) == (2, 4)
    assert cfg.model.backbone.arch == dict(embed_dims=192, num_layers=1, num_heads=3)


def test_resume_keeps_the_first_choices(photos, capsys):
    hpm('pretrain', photos, *QUICK, '--epochs', 1, '--work-dir', 'run')
    first = load_config(SAVED)
    assert '--resume' in error_of(capsys, 'pretrain', photos, '--work-dir', 'run')
    message = error_of(capsys, 'pretrain', '--img-size', 32, '--work-dir', 'run', '--resume')
    assert 'has --img-size 16' in message

    typo = ['--cfg-options', 'model.masking.ration=0.5']
    assert 'ration' in error_of(capsys, 'pretrain', '--work-dir', 'run', '--resume', *typo)

    hpm('pretrain', '--epochs', 3, '--work-dir', 'run', '--resume')
    first.train_cfg.max_epochs = 3
    assert load_config(SAVED).to_dict() == first.to_dict()
    assert read_raw('run/epoch_3.pth')['meta']['iter'] == 6


def test_resume_on_two_processes_keeps_the_total_batch(photos):
    hpm('pretrain', photos, *QUICK, '--epochs', 1, '--work-dir', 'run')
    hpm('pretrain', photos, *QUICK, '--epochs', 2, '--work-dir', 'run', '--resume', '--gpus', 2)
    assert load_config(SAVED).train_dataloader.batch_size == 4
    assert read_raw('run/epoch_2.pth')['meta']['iter'] == 4


def test_default_work_dirs_never_collide(photos):
    for parent in 'ab':
        hpm('pretrain', shutil.copytree(photos, f'{parent}/train'), *QUICK, '--epochs', 1)
    hpm('pretrain', 'a/train', '--epochs', 2, '--resume')
    saved = sorted(map(str, Path('work_dirs').glob('*/*.pth')))
    assert saved == [
        f'work_dirs/{name}.pth' for name in ('train-2/epoch_1', 'train/epoch_1', 'train/epoch_2')
    ]
    shutil.rmtree('work_dirs/train')
    hpm('pretrain', 'b/train', '--epochs', 2, '--resume')
    assert Path('work_dirs/train-2/epoch_2.pth').is_file()


@pytest.mark.parametrize(
    ('arguments', 'cause'),
    [
        (['absent'], 'absent does not exist'),
        (['empty'], 'empty holds no images'),
        (['broken/a.jpg'], 'is a file, not a folder'),
        (['broken', '--img-size', '32'], 'are unreadable'),
        ([''], 'IMAGES is empty'),
        (['--img-size', '100'], 'nearest valid size is 96x96'),
        (['--img-size', '0'], 'image size must be'),
        (['--img-size', 'big'], 'not a size such as'),
        (['--img-size', '16', '--patch-size', '16'], 'leaves 0 of 1 patches'),
        (['--img-size', '65536'], 'limit is 4,096'),
        (['--resume', '--work-dir', 'typo'], 'no checkpoint to resume in typo'),
        (['--batch-size', '8', '--cfg-options', 'train_dataloader.batch_size=3'], 'would be 12'),
        (['--cfg-options', 'optim_wrapper.clip_grad.maxnorm=1'], 'clip_grad.max_norm?'),
        (['--cfg-options', 'model.backbone=tiny'], 'is a section'),
        (['--cfg-options', 'train_dataloader.num_workers=abc'], 'not the text'),
        (['--epochs', '0'], '--epochs must be'),
        (['--seed', '-1'], '--seed must be'),
        (['--model', 'tinny'], 'tiny'),
        (['--epoch', '3'], 'Did you mean --epochs?'),
        (['--cfg-options', 'lr'], 'KEY=VALUE'),
        (['--cfg-options', 'modle.head.norm_pix=True'], 'Did you mean model.head.norm_pix?'),
        (['--cfg-options', 'crop_area=1'], 'Did you mean train_dataloader.dataset.crop_area?'),
        (['--cfg-options', 'auto_scale_lr.enabled=True'], 'Did you mean auto_scale_lr.enable?'),
        (['--cfg-options', 'model.masking.ration=0.5'], 'ration'),
        (['--cfg-options', 'model.masking.ratio=1.5'], 'mask ratio'),
        (['--cfg-options', 'model.backbone.in_channels=1'], '(batch, 1, height, width)'),
        (['--cfg-options', 'optim_wrapper.precision=half'], 'precision must be'),
        (['--cfg-options', 'train_cfg.max_epoch=3'], 'max_epoch'),
        (['--cfg-options', 'train_dataloader.batchsize=3'], 'batchsize'),
        (['--cfg-options', 'param_scheduler.warmup=3'], 'warmup'),
        (['--cfg-options', 'default_hooks.checkpoint.intervall=3'], 'intervall'),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(capsys, arguments, cause):
    Path('empty').mkdir()
    Path('broken').mkdir()
    Path('broken/a.jpg').touch()
    message = error_of(capsys, 'pretrain', *arguments)
    assert cause in message
    assert '\n' not in message


def test_train_names_a_missing_dataset_and_a_misspelt_config(capsys, config_file):
    option = 'train_dataloader.dataset.data_root=no such folder'
    assert 'no such folder does not' in error_of(
        capsys, 'train', config_file, '--cfg-options', option
    )
    assert f'Did you mean {BASE_CONFIG}?' in error_of(capsys, 'train', BASE_CONFIG[:-1])


def test_config_lists_names_and_prints_standalone_configs(capsys):
    hpm('config')
    names = capsys.readouterr().out.split()
    assert BASE_CONFIG in names
    for name in names:
        hpm('config', name)
        Path('printed.py').write_text(capsys.readouterr().out)
        assert load_config('printed.py').to_dict() == load_config(name).to_dict()


def test_visualize_draws_one_panel_for_each_image_and_keeps_the_inputs():
    colors = {'a/x.png': (255, 0, 0), 'a/x.bmp': (0, 255, 0), 'b/x.png': (0, 0, 255)}
    for name, color in colors.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.new('RGB', (70, 50), color).save(name)
    for _ in range(2):
        hpm('visualize', AUTHORS_FILE, 'a', 'b/x.png', '--out', 'a')
    panels = [np.asarray(Image.open(path)) for path in Path('a').glob('*.hpm.png')]
    assert sorted(tuple(panel[100, 100]) for panel in panels) == sorted(colors.values())
    assert Image.open('a/x.png').size == (70, 50)


def test_visualize_names_a_bad_image_and_draws_the_rest(capsys, finished_run, photos):
    Path('bad.jpg').write_text('no image')
    message = error_of(
        capsys, 'visualize', finished_run, 'bad.jpg', photos / '1.png', '--out', 'out'
    )
    assert 'bad.jpg cannot be read' in message
    assert [path.name for path in Path('out').iterdir()] == ['1.hpm.png']
