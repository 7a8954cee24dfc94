"""Every shipped config, shrunk, and the page that maps the paper's tables to them."""

import re

import pytest
import torch

import hpm_mm
from hpm_mm.apis import list_configs, load_config
from tests.builders import BASE_CONFIG, BENCHMARKS, ROOT, read_raw, tiny_config, write_timm_vit

PAGE = (ROOT / 'docs/reference/ablations.md').read_text(encoding='utf-8')
TARGETS = {
    'Pixels': None,
    'EMA': dict(type='EMATarget'),
    'DINO': dict(type='TimmTarget', model='vit_base_patch16_224.dino'),
    'CLIP': dict(type='TimmTarget', model='vit_base_patch16_clip_224.openai'),
}
VARIANTS = {
    'baseline': (None, False),
    '+ pred': ('relative', False),
    'HPM': ('relative', True),
    'HPM, absolute loss': ('absolute', True),
}
PRETRAINING = [name for name in list_configs() if name.startswith('hpm_')]


def rows_that_start_with(pattern):
    """Each row's cells, with the config that it links to."""
    for line in re.findall(rf'^\| (?:{pattern}) \|.*', PAGE, re.MULTILINE):
        [link] = re.findall(r'\]\((.*?)\)', line)
        yield (
            [cell.strip() for cell in line.split('|')[1:]],
            load_config(ROOT / 'docs/reference' / link),
        )


def assert_differs_only_in(cfg, changes):
    expected = load_config(BASE_CONFIG)
    expected.merge_from_dict(changes)
    assert cfg.to_dict() == expected.to_dict()


def test_each_row_of_the_target_table_has_its_config():
    rows = list(rows_that_start_with('|'.join(TARGETS)))
    assert len({tuple(cells[:2]) for cells, _ in rows}) == 13
    for (target, variant, *_), cfg in rows:
        pred_loss, learned = VARIANTS[variant]
        changes = {'model.head.pred_loss': pred_loss, 'model.masking.learned': learned}
        if TARGETS[target]:
            changes['model.target_generator'] = TARGETS[target]
        assert_differs_only_in(cfg, changes)


def test_each_row_of_the_mask_table_has_its_config():
    rows = list(rows_that_start_with(r'0\.\d+'))
    assert len({tuple(cells[:4]) for cells, _ in rows}) == 12
    for (ratio, start, end, pick, *_), cfg in rows:
        masking = (
            dict(hard_share=(float(start), float(end)), pick=pick) if pick else dict(learned=False)
        )
        assert_differs_only_in(cfg, {'model.masking': dict(masking, ratio=float(ratio))})


def test_the_page_names_every_ablation():
    assert all(path.name in PAGE for path in (ROOT / 'configs/pretrain/ablations').glob('*.py'))


@pytest.mark.parametrize('name', PRETRAINING)
def test_a_pretraining_config_trains(name, photos):
    cfg = tiny_config(photos, name)
    cfg.train_cfg.max_epochs, cfg.train_dataloader.batch_size = 1, 8
    if 'model' in cfg.model.get('target_generator', {}):
        write_timm_vit()
        cfg.model.target_generator.model = 'target'
    cfg.dump('tiny.py')
    runner = hpm_mm.train('tiny.py', work_dir='run')

    trained = [weight for weight in runner.model.parameters() if weight.requires_grad]
    states = read_raw('run/epoch_1.pth')['optimizer']['state'].values()
    assert len(states) == len(trained)
    assert all(state['step'] == 2 and state['exp_avg'].isfinite().all() for state in states)
    assert ('train/loss_pred' in runner.message_hub.log_scalars) != ('baseline' in name)


@pytest.mark.parametrize(
    'name', sorted(list_configs().keys() - {*PRETRAINING, *BENCHMARKS.values()})
)
def test_a_benchmark_config_trains(name, benchmark):
    """Those in `BENCHMARKS` have whole runs in tests/transfer."""
    words = dict(probe='linear', detect='coco', segment='ade20k', classify='in1k')
    task = next(task for task, word in words.items() if word in name)
    runner = hpm_mm.train(benchmark(task, name), work_dir='run')
    losses = torch.tensor(runner.message_hub.get_scalar('train/loss').data[0])
    assert len(losses) == runner.max_iters
    assert (losses.isfinite() & (losses > 0)).all()
