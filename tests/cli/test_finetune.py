"""From pre-training through each task, on data that can be learned in seconds."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmpretrain import ImageClassificationInferencer
from PIL import Image

import hpm_mm
from hpm_mm.apis import load_config
from hpm_mm.visualization.predictions import class_color
from tests.builders import AUTHORS_FILE, assert_identical, error_of, hpm, read_raw, run
from tests.labelled_data import COLORS, label_maps, save, scenes, write_class_folders, write_coco

FLOAT32 = ['--cfg-options', 'optim_wrapper.precision=float32']


def finetune(task, checkpoint, data, *arguments):
    hpm('finetune', task, checkpoint, data, '--work-dir', 'run', *arguments, *FLOAT32)
    return json.loads(Path('run/metrics.json').read_text())


def predicted_half(name):
    pixels = np.asarray(Image.open(f'run/predictions/{name}.hpm.png'))
    return pixels[:, pixels.shape[1] // 2 :]


@pytest.mark.parametrize('task', ['classify', 'probe'])
def test_a_classifier_learns(finished_run, labelled, task, capsys):
    assert finetune(task, finished_run, labelled[task], '--epochs', 30) == {'accuracy/top1': 100}
    output = capsys.readouterr().out
    assert 'Classes     3 (blue, green, red)' in output
    assert f'encoder tensors from {finished_run / "epoch_4.pth"}' in output
    assert len(list(Path('run/predictions').iterdir())) == 5

    infer = ImageClassificationInferencer(f'run/hpm_{task}.py', 'run/epoch_30.pth')
    assert infer(str(labelled[task] / 'val/red/0.png'))[0]['pred_class'] == 'red'


def test_a_detector_learns_and_mmdet_runs_it_without_the_data(finished_run, capsys):
    from mmdet.apis import inference_detector, init_detector

    metrics = finetune(
        'detect', finished_run, write_coco(Path('data')), '--img-size=64', '--epochs=80'
    )
    assert min(metrics['coco/bbox_mAP_50'], metrics['coco/segm_mAP_50']) > 0.8
    assert (predicted_half('1-1') == class_color(1)).all(axis=-1).sum() > 1000
    assert 'Average Precision' not in capsys.readouterr().out

    _, pixels, label, (left, top, width, height) = list(scenes('train'))[2]
    save(pixels, Path('new.png'))
    shutil.rmtree('data')
    detector = init_detector('run/hpm_detect.py', 'run/epoch_80.pth', 'random', device='cpu')
    found = inference_detector(detector, 'new.png').pred_instances
    assert detector.dataset_meta['classes'][found.labels[0]] == list(COLORS)[label]
    assert found.bboxes[0].tolist() == pytest.approx([left, top, left + width, top + height], abs=8)


def test_a_segmenter_learns_and_mmseg_runs_it(finished_run, labelled):
    from mmseg.apis import inference_model, init_model

    metrics = finetune(
        'segment', finished_run, labelled['segment'], '--img-size=48x64', '--epochs=120'
    )
    assert metrics['mIoU'] > 70
    _, pixels, labels = next(label_maps('val'))
    save(pixels, Path('new.png'))
    segmenter = init_model('run/hpm_segment.py', 'run/epoch_120.pth', device='cpu')
    assert (
        inference_model(segmenter, 'new.png').pred_sem_seg.data[0].numpy() == labels
    ).mean() > 0.9


def test_boxes_without_masks_and_a_class_that_only_val_has(capsys):
    def edit(content):
        for annotation in content['annotations']:
            annotation['segmentation'] = []
        if len(content['images']) == 5:
            content['categories'].insert(0, dict(id=0, name='rare'))

    metrics = finetune('detect', AUTHORS_FILE, write_coco(Path('data'), edit=edit), '--epochs=1')
    assert 'coco/bbox_mAP' in metrics
    assert 'coco/segm_mAP' not in metrics
    assert load_config('run/hpm_detect.py').test_dataloader.dataset.classes == [*COLORS, 'rare']
    assert 'Only the validation data has the classes rare' in capsys.readouterr().out


@pytest.mark.parametrize('task', ['classify', 'detect', 'segment'])
def test_the_model_follows_an_unusual_checkpoint(photos, labelled, task):
    options = {
        'model.backbone.arch': dict(embed_dims=20, num_layers=1, num_heads=5),
        'model.data_preprocessor.mean': [100],
        'model.data_preprocessor.std': [50],
    }
    hpm_mm.pretrain(
        photos, img_size=(12, 18), patch_size=6, epochs=1, work_dir='pre', cfg_options=options
    )
    finetune(task, 'pre', labelled[task], '--epochs=1')
    saved = read_raw('run/epoch_1.pth')['meta']['hpm_mm']['model']
    assert saved['data_preprocessor'] == dict(mean=[100] * 3, std=[50] * 3, order='RGB')
    assert (saved['backbone']['patch_size'], saved['backbone']['arch']['num_heads']) == (6, 5)


def test_the_saved_config_repeats_the_run_whatever_things_are_called(finished_run):
    data = write_class_folders(Path("it's {{ fileDirname }}, größe"))
    for split in ('train', 'val'):
        (data / split / 'red').rename(data / split / '{{_base_.a}} "é')
    metrics = finetune('classify', finished_run, data, '--epochs=2', '--seed=3')
    hpm('train', 'run/hpm_classify.py', '--work-dir', 'again')
    assert_identical(*(read_raw(f'{name}/epoch_2.pth')['state_dict'] for name in ('run', 'again')))
    assert hpm_mm.evaluate('run/hpm_classify.py', 'run') == metrics


def test_a_used_work_dir_is_only_ever_resumed(finished_run, labelled, capsys):
    command = ['finetune', 'probe', finished_run, labelled['probe']]
    hpm(*command, '--epochs=1')
    [work_dir] = Path('work_dirs').iterdir()
    assert 'already holds a run' in error_of(capsys, *command, '--work-dir', work_dir)
    assert 'has --img-size' in error_of(capsys, *command, '--resume', '--img-size=64')
    other = ['finetune', 'probe', AUTHORS_FILE, labelled['probe'], '--resume']
    assert 'has CHECKPOINT' in error_of(capsys, *other)
    hpm(*command, '--epochs=2', '--resume')
    assert read_raw(work_dir / 'epoch_2.pth')['meta']['iter'] == 2


def test_options_for_the_data_and_the_recipe_hold(finished_run, labelled, capsys):
    options = ['train_dataloader.dataset.ignored_values=0', 'model.backbone.from_scratch=True']
    options += ['train_dataloader.dataset.pipeline.4.prob=0.0', 'short_run=False']
    for more in (['--epochs=1'], ['--epochs=2', '--resume']):
        finetune('segment', finished_run, labelled['segment'], *more, '--cfg-options', *options)
    cfg = load_config('run/hpm_segment.py')
    for dataset in (cfg.train_dataloader.dataset, cfg.test_dataloader.dataset):
        assert (dataset.label_values, np.ravel(dataset.ignored_values)) == ([1, 2, 3], [0])
    flip, jitter = cfg.train_dataloader.dataset.pipeline[4:6]
    assert (flip.prob, jitter.type) == (0, 'PhotoMetricDistortion')
    assert 'starts from random weights' in capsys.readouterr().out


def test_a_moved_run_is_tested_in_its_new_place_on_a_test_split(finished_run):
    metrics = finetune('probe', finished_run, write_class_folders(Path('data')), '--epochs=1')
    Path('run').rename('moved')
    Path('data/val').rename('data/test')
    hpm(
        'test', 'moved/hpm_probe.py', 'moved', '--cfg-options', 'test_dataloader.dataset.split=test'
    )
    assert json.loads(Path('moved/test/metrics.json').read_text()) == metrics
    assert not Path('run').exists()


def test_two_processes(finished_run, labelled):
    assert 'mIoU' in finetune(
        'segment', finished_run, labelled['segment'], '--epochs=1', '--gpus=2'
    )
    assert read_raw('run/epoch_1.pth')['meta']['iter'] == 8 // 4


@pytest.mark.parametrize(
    ('task', 'data', 'expected'),
    [
        ('classify', 'segment', 'DATA/train/cat/a.jpg'),
        ('probe', 'detect', 'DATA/train/cat/a.jpg'),
        ('detect', 'classify', 'DATA/annotations/instances_train.json'),
        ('segment', 'detect', 'DATA/annotations/train/a.png'),
    ],
)
def test_a_wrong_layout_shows_the_expected_one(
    finished_run, labelled, capsys, task, data, expected
):
    assert expected in error_of(capsys, 'finetune', task, finished_run, labelled[data])
    assert not Path('work_dirs').exists()


def test_misaligned_labels_stop_the_command_before_it_trains(finished_run, capsys):
    save(np.zeros((64, 48, 3), np.uint8), write_coco(Path('data')) / 'val2017/0.png')
    assert 'val2017/0.png is 48 wide' in error_of(
        capsys, 'finetune', 'detect', finished_run, 'data'
    )
    assert not Path('work_dirs').exists()


def test_other_mistakes(finished_run, labelled, capsys):
    checkpoint = read_raw(finished_run / 'epoch_4.pth')
    del checkpoint['state_dict']['backbone.layers.1.ln1.bias']
    torch.save(checkpoint, 'partial.pth')
    for source, arguments, message in [
        ('', [], 'is empty'),
        ('partial.pth', [], 'layers.1.ln1.bias'),
        (finished_run, ['--img-size=50'], 'nearest valid size is 48x48'),
        (finished_run, ['--batch-size=1'], 'batch size of 2 or more'),
    ]:
        command = ['finetune', 'segment', source, labelled['segment'], *arguments]
        assert message in error_of(capsys, *command)


def test_a_missing_toolbox_is_named(finished_run, labelled):
    code = (
        'import sys; sys.modules["mmdet"] = None; from hpm_mm.cli import main\n'
        'try: main(sys.argv[1:])\nexcept SystemExit as stop: print(stop)'
    )
    output = run(sys.executable, '-c', code, 'finetune', 'detect', finished_run, labelled['detect'])
    assert 'pip install mmdet' in output
