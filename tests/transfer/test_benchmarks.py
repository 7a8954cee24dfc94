"""Whole runs of the shrunk benchmark configs, from a real pre-training run."""

import json
import pickle
import shutil
from pathlib import Path
from unittest import mock

import pytest
import torch
from mmdet.evaluation import CocoMetric
from mmengine.dataset import pseudo_collate
from mmengine.registry import DATASETS, MODELS, DefaultScope

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.apis import load_config
from hpm_mm.datasets import HPMCocoFolder, HPMLabelMapFolders
from hpm_mm.transfer.coco_metric import HPMCocoMetric
from tests.builders import BENCHMARKS, assert_identical, error_of, hpm, read_raw
from tests.labelled_data import COLORS, write_class_folders, write_coco

WEIGHT = 'backbone.layers.1.attn.qkv.weight'
METRICS = dict(
    classify='accuracy/top1', probe='accuracy/top1', detect='coco/segm_mAP', segment='mIoU'
)


def weights_of(path):
    return read_raw(path)['state_dict']


@pytest.mark.parametrize('task', BENCHMARKS)
@pytest.mark.parametrize('precision', ['float32', 'bfloat16'])
def test_train_and_test(benchmark, finished_run, task, precision):
    config = benchmark(task, **{'optim_wrapper.precision': precision, 'work_dir': 'run'})
    runner = hpm_mm.train(config)
    start, end = weights_of(finished_run / 'epoch_4.pth')[WEIGHT], runner.model.state_dict()[WEIGHT]
    assert (end - start).abs().max() < 1e-3
    assert end.equal(start) == (task == 'probe')

    metrics = json.loads(Path('run/metrics.json').read_text())
    assert METRICS[task] in metrics
    assert hpm_mm.evaluate(config, 'run') == metrics
    assert Path('run/test/metrics.json').read_text() == Path('run/metrics.json').read_text()
    if precision == 'bfloat16':
        hpm('test', config, 'run', '--amp', '--out', 'found.pkl', '--show-dir', 'my pictures')
        assert len(pickle.loads(Path('found.pkl').read_bytes())) == 5
        assert [path.name for path in Path('my pictures').iterdir()] == [
            '0-2.hpm.png' if 'top' in METRICS[task] else '0-0.hpm.png'
        ]


@pytest.mark.parametrize(
    ('task', 'options', 'middle', 'end'),
    [
        (
            'classify',
            {'train_cfg.max_epochs': 2, 'default_hooks.checkpoint.max_time_share': 1},
            'epoch_1',
            'epoch_2',
        ),
        ('detect', {'train_cfg.max_iters': 6}, 'iter_3', 'iter_6'),
        (
            'segment',
            {'optim_wrapper.accumulative_counts': 2, 'train_dataloader.num_workers': 1},
            'iter_3',
            'iter_4',
        ),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(benchmark, task, options, middle, end):
    config = benchmark(task, **options)
    hpm_mm.train(config, work_dir='whole')
    gone = {'model.backbone.init_cfg.checkpoint': 'deleted by now'}
    hpm_mm.train(config, work_dir='rest', resume=f'whole/{middle}.pth', cfg_options=gone)
    assert_identical(*(weights_of(f'{name}/{end}.pth') for name in ('whole', 'rest')))


def test_resuming_at_step_10001_loads_no_past_batch(benchmark):
    config = benchmark('segment', val_cfg=None, val_dataloader=None, val_evaluator=None)
    hpm_mm.train(config, work_dir='run')
    checkpoint = read_raw('run/iter_4.pth')
    checkpoint['meta']['iter'] = 10_001
    torch.save(checkpoint, 'run/iter_4.pth')
    with pytest.raises(UsageError, match='iteration 10001, past the 4'):
        hpm_mm.train(config, work_dir='run', resume=True)

    read = HPMLabelMapFolders.prepare_data
    with mock.patch.object(
        HPMLabelMapFolders, 'prepare_data', autospec=True, side_effect=read
    ) as spy:
        hpm_mm.train(
            config, work_dir='run', resume=True, cfg_options={'train_cfg.max_iters': 10_003}
        )
    assert spy.call_count == 2 * 2


def test_accumulation_leaves_the_steps_and_rates_as_they_are(benchmark):
    options = {'param_scheduler.warmup_iters': 2, 'default_hooks.logger.interval': 1}
    runner = hpm_mm.train(
        benchmark('segment', **options, **{'optim_wrapper.accumulative_counts': 3})
    )
    assert {int(state['step']) for state in runner.optim_wrapper.optimizer.state.values()} == {4}
    rates = runner.message_hub.get_scalar('train/lr').data[0]
    assert rates == pytest.approx([0.5e-4, 1e-4, 1e-4, 0.5e-4])


def test_a_run_stopped_in_its_last_validation_resumes_to_its_metrics(benchmark):
    hpm_mm.train(config := benchmark('probe'), work_dir='run')
    Path('run/metrics.json').rename('first.json')
    hpm_mm.train(config, work_dir='run', resume=True)
    assert Path('run/metrics.json').read_text() == Path('first.json').read_text()


@pytest.mark.parametrize('task', BENCHMARKS)
def test_a_shipped_config_never_trains_without_a_checkpoint(capsys, task):
    message = error_of(
        capsys, 'train', BENCHMARKS[task], '--cfg-options', 'model.backbone.arch=tiny'
    )
    assert 'No pre-training checkpoint was given' in message


@pytest.mark.parametrize(
    ('task', 'key', 'value', 'message'),
    [
        ('classify', 'model.data_preprocessor.mean', [127.5] * 3, r'normalises.*127\.5.*123\.675'),
        ('probe', 'model.data_preprocessor.to_rgb', False, 'normalises.*BGR'),
        ('detect', 'model.data_preprocessor.std', [1, 1, 1], 'normalises'),
        ('segment', 'model.data_preprocessor.bgr_to_rgb', False, 'normalises.*BGR'),
        ('classify', 'model.head.num_classes', 2, '3 classes, but model.head.num_classes is 2'),
        ('detect', 'model.roi_head.mask_head.num_classes', 80, '3 classes.*mask_head'),
        ('segment', 'model.auxiliary_head.num_classes', 150, '4 classes.*auxiliary_head'),
        ('detect', 'val_dataloader.dataset.classes', sorted(COLORS), 'not in their order'),
        ('segment', 'train_dataloader.batch_size', 1, 'batch size of 2 or more'),
        ('probe', 'train_dataloader.batch_size', 1, 'batch size of 2 or more'),
    ],
)
def test_what_does_not_belong_together_stops_before_a_step(benchmark, task, key, value, message):
    with pytest.raises(UsageError, match=message):
        hpm_mm.train(benchmark(task), work_dir='run', cfg_options={key: value})
    assert not list(Path('run').glob('*.pth'))


def test_a_test_holds_the_config_and_the_data_to_the_checkpoint(benchmark, finished_run):
    other = {'model.data_preprocessor.mean': [0, 0, 0]}
    allowed = other | {'default_hooks.checks.same_normalization': False}
    hpm_mm.train(config := benchmark('classify'), work_dir='run', cfg_options=allowed)
    renamed = write_class_folders(Path('data'))
    for split in ('train', 'val'):
        shutil.move(renamed / split / 'red', renamed / split / 'amber')

    for checkpoint, options, message in [
        ('run', {}, 'normalises'),
        ('run', other | {'model.backbone.arch.num_heads': 4}, 'num_heads is 2 in the file'),
        ('run', other | {'data_root': renamed}, 'not those of training'),
        (finished_run, other, 'is a pre-training checkpoint'),
    ]:
        with pytest.raises(UsageError, match=message):
            hpm_mm.evaluate(config, checkpoint, cfg_options=options)
    with pytest.raises(UsageError, match='holds a fine-tuned ImageClassifier'):
        hpm_mm.load_model('run')


def test_the_coco_metric_equals_mmdets_on_the_annotation_file():
    def edit(content):
        content['annotations'][0]['area'] = 5000
        content['annotations'][1]['iscrowd'] = 1

    dataset = HPMCocoFolder(write_coco(Path('data'), edit=edit), 'val')
    stock = CocoMetric('data/annotations/instances_val2017.json', ['bbox', 'segm'])
    ours, blind = (HPMCocoMetric(metric=['bbox', 'segm']) for _ in range(2))
    for index in range(len(dataset)):
        record = dataset.get_data_info(index)
        [instance], shape = record['instances'], (record['height'], record['width'])
        boxes = torch.tensor(instance['bbox']) + torch.randint(-4, 5, (2, 4))
        masks = torch.zeros(2, *shape, dtype=torch.bool)
        for mask, (left, top, right, bottom) in zip(masks, boxes.long(), strict=True):
            mask[top:bottom, left:right] = True
        labels = torch.tensor([instance['bbox_label']] * 2)
        found = dict(bboxes=boxes, masks=masks, labels=labels, scores=torch.rand(2))
        sample = dict(record, ori_shape=shape, pred_instances=found)
        ours.process({}, [sample])
        stock.process({}, [dict(sample, img_id=index + 1)])
        blind.process({}, [dict(sample, pred_instances={k: v[:0] for k, v in found.items()})])
    for metric in (stock, ours, blind):
        metric.dataset_meta = dataset.metainfo
    expected = stock.evaluate(5)
    assert 0 < expected['coco/segm_mAP_m'] < 1
    assert ours.evaluate(5) == expected
    assert blind.evaluate(5) == dict.fromkeys(expected, 0)


def test_a_crop_with_no_object_still_gives_every_gradient_that_ddp_waits_for(benchmark):
    cfg = load_config(benchmark('detect'))
    with DefaultScope.overwrite_default_scope('mmdet'):
        model, sample = MODELS.build(cfg.model), DATASETS.build(cfg.train_dataloader.dataset)[0]
    sample['data_samples'].gt_instances = sample['data_samples'].gt_instances[:0]
    losses = model(**model.data_preprocessor(pseudo_collate([sample]), True), mode='loss')
    model.parse_losses(losses)[0].backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())
