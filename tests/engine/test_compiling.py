"""Compiled blocks. One slow test makes real machine code; the others only trace."""

import shutil
from functools import partial

import pytest
import torch
from mmengine.utils import digit_version

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.apis import load_config
from hpm_mm.engine.hooks import compiling
from hpm_mm.models import attention, sparing
from tests.builders import training_state

can_compile = pytest.mark.skipif(
    digit_version(torch.__version__) < digit_version(compiling.MIN_TORCH), reason='an old PyTorch'
)
COMPILE = {'compile_blocks': True, 'default_hooks.monitor.max_time_share': 1}


@pytest.fixture(autouse=True)
def nothing_compiled():
    compiling._obstacle.cache_clear()
    torch._dynamo.reset()


def use_backend(monkeypatch, backend):
    compile_with = partial(torch.compile, backend=backend)
    monkeypatch.setattr(torch, 'compile', lambda f, options, **kwargs: compile_with(f, **kwargs))


def assert_trained_alike(first, second, tolerance):
    moments = [
        torch.cat([state['exp_avg'].flatten() for state in training_state(run)[1].values()])
        for run in (first, second)
    ]
    assert (moments[0] - moments[1]).norm() <= tolerance * moments[1].norm()


@can_compile
@pytest.mark.parametrize('precision', ['float32', 'bfloat16'])
def test_each_shape_compiles_once_as_the_hard_share_grows(config_file, monkeypatch, precision):
    monkeypatch.setattr(sparing, 'MIN_WIDTH', 0)
    monkeypatch.setattr(attention, 'MAX_KEPT_LOGITS', 0)
    options, graphs = {'optim_wrapper.precision': precision, 'model.neck.num_layers': 2}, []
    hpm_mm.train(config_file, work_dir='eager', cfg_options=options)
    use_backend(monkeypatch, lambda graph, inputs: graphs.append(graph) or graph)
    runner = hpm_mm.train(config_file, work_dir='run', cfg_options=options | COMPILE)

    # The trial; the student's encoder, decoder and last decoder block; the teacher's two.
    assert 4 < len(graphs) <= 6
    assert len(set(runner.message_hub.get_scalar('train/hard_share').data[0])) == 4
    assert not any('forward' in vars(module) for module in runner.model.modules())
    assert_trained_alike('run', 'eager', tolerance=1e-3 if precision == 'float32' else 0.1)


@can_compile
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which('g++'), reason='no compiler')
def test_a_compiled_run_learns_what_an_eager_one_does(config_file, finished_run, capsys):
    hpm_mm.train(config_file, work_dir='run', cfg_options=COMPILE)
    assert 'Compiling 7 blocks' in capsys.readouterr().out
    assert_trained_alike('run', finished_run, tolerance=1e-2)


def test_a_machine_that_cannot_compile_trains_without(
    config_file, finished_run, monkeypatch, capsys
):
    use_backend(monkeypatch, lambda graph, inputs: 1 / 0)
    hpm_mm.train(config_file, work_dir='run', cfg_options=COMPILE)
    assert capsys.readouterr().out.count('Training without compiled blocks: ') == 1
    assert_trained_alike('run', finished_run, tolerance=0)


def test_only_a_long_run_on_a_gpu_repays_compiling():
    cases = [(125_000, 'cuda'), (900, 'cuda'), (125_000, 'cpu')]
    decisions = [compiling.repays_compiling(count, torch.device(name)) for count, name in cases]
    assert decisions == [True, False, False]


def test_the_front_door_stores_its_decision(photos):
    work_dir = hpm_mm.pretrain(photos, img_size=16, epochs=1)
    assert load_config(work_dir / 'hpm_pretrain.py').compile_blocks is False


def test_another_word_is_refused(config_file):
    with pytest.raises(UsageError, match="compile_blocks must be True, False or 'auto', not 'no'"):
        hpm_mm.train(config_file, work_dir='run', cfg_options=dict(compile_blocks='no'))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU and HPM_TEST_GPU=1')
def test_a_gpu_compiles_and_learns_what_it_does_eagerly(config_file, finished_run, capsys):
    hpm_mm.train(config_file, work_dir='run', cfg_options=COMPILE)
    assert 'Compiling 7 blocks' in capsys.readouterr().out
    assert_trained_alike('run', finished_run, tolerance=0.05)
