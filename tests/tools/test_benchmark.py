"""The benchmark's workings, on tiny work. No test depends on a speed."""

import re
from functools import partial
from pathlib import Path

import pytest
import torch
from mmpretrain.registry import MODELS

from hpm_mm import UsageError
from hpm_mm.apis.benchmarking import arithmetic
from hpm_mm.apis.benchmarking.plain_hpm import PlainHPM
from hpm_mm.apis.benchmarking.setting import Setting
from hpm_mm.apis.benchmarking.turns import WARM_UP_ROUNDS, Contender, race
from hpm_mm.models import attention
from tests.builders import PLAIN_MAE, ROOT, error_of, run

TINY = ['--model=tiny', '--img-size=32', '--batch-size=2', '--rounds=1']


def setting_of(model, img_size):
    return Setting(torch.device('cpu'), 'float32', model, img_size, 1, 1, False, '')


def counted(step):
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter:
        sum(step(torch.randn(1, 3, 32, 32)).values()).backward()
    return counter.get_total_flops() / 2


@pytest.mark.parametrize('depth', [0, 2, 4, 'plain'])
def test_the_arithmetic_is_what_pytorch_counts(depth, monkeypatch):
    monkeypatch.setattr(attention, '_fused', attention._by_products)  # which it can count
    setting = setting_of('tiny', 32)
    if is_plain := depth == 'plain':
        step, depth = PlainHPM(setting.backbone, setting.decoders, 48, 24), 4
    else:
        neck = dict(setting.decoders, predictor_layers=depth or None)
        parts = dict(type='HPM', backbone=setting.backbone, neck=neck)
        model = MODELS.build(parts | ({} if depth else PLAIN_MAE))
        model.progress, step = 1.0, model.loss
    expected = arithmetic.pretraining(setting, 48, depth, is_plain)
    assert counted(step) == pytest.approx(expected, rel=0.005)


def take_notes(name, size, end_turn):
    ballast = b'x' * size
    while ballast:
        with open('turns.txt', 'a') as file:
            file.write(name)
        end_turn(1)
    raise ValueError('no ballast')


def test_contenders_alternate_and_each_has_its_own_memory():
    sizes = dict(a=1, b=10**9)
    small, large = (Contender(name, partial(take_notes, name, sizes[name])) for name in sizes)
    race([small, large], rounds=3)
    assert Path('turns.txt').read_text() == 'ab' * (WARM_UP_ROUNDS + 3)
    assert len(small.rates) == len(large.rates) == 3
    if not torch.cuda.is_available():
        assert large.peak_bytes - small.peak_bytes == pytest.approx(1e9, rel=0.05)


def test_a_contender_that_fails_ends_the_race():
    with pytest.raises(UsageError, match=r'(?s)b failed.*no ballast'):
        race([Contender(name, partial(take_notes, name, n)) for name, n in (('a', 1), ('b', 0))], 1)


@pytest.mark.slow
def test_the_tool_reports_every_work_and_leaves_nothing(photos):
    output = run(ROOT / 'tools/benchmark.py', *TINY, '--images', photos)
    rows = re.findall(r'^  (\S.*?) +[\d.]+ +([\d.]+x \(.*\))? +[\d.]+ GB', output, re.MULTILINE)
    assert [name for name, ratio in rows if ratio] == [
        *('HPM', 'HPM, fast recipe', 'MAE mode'),
        *('HPMImageFolder', 'HPMImageFolder', 'HPMDetectionViT'),
    ]
    assert len(rows) == 11 and output.count('%') == 7
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['speed'], 'There is no benchmark speed'),
        (['--rounds=0'], '--rounds must be'),
        (['--img-size=250'], 'do not divide'),
        (['--images=nowhere'], 'nowhere'),
    ],
)
def test_a_mistake_is_refused_before_any_work(capsys, arguments, message):
    assert message in error_of(capsys, 'benchmark', *arguments)
