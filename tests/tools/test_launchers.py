"""Real runs of two processes, over gloo."""

import sys
from pathlib import Path

import pytest

import hpm_mm
from hpm_mm.apis import load_config
from tests.builders import ROOT, assert_identical, metrics_of, read_raw, run
from tests.spy import spy_records

SPY = ['--cfg-options', 'default_hooks.spy.type=SpyHook']

FAKE_SRUN = """#!/usr/bin/env bash
echo "$@" > srun_arguments
while [[ $1 == --* ]]; do shift; done
export SLURM_NTASKS=2 SLURM_NODELIST=localhost
SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &
SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!
"""


@pytest.fixture
def spied_config(config_file):
    cfg = load_config(config_file)
    cfg.custom_imports.imports.append('tests.spy')
    cfg.dump('my config.py')
    return 'my config.py'


def assert_ranks_agree_on_weights_and_differ_in_masks(work_dir):
    first, second = spy_records(work_dir, rank=0), spy_records(work_dir, rank=1)
    assert len(first) == len(second) == 8
    for one, other in zip(first, second, strict=True):
        assert_identical(one['after'], other['after'])
        assert not one['inputs'].equal(other['inputs'])
        assert not one['masked'].equal(other['masked'])
    key = 'teacher.neck.predictor.output.weight'
    assert not first[0]['before'][key].equal(first[-1]['after'][key])
    assert max(record['rate'] for record in first) == pytest.approx(1.5e-4 * 8)


def test_dist_train_trains_and_resumes(spied_config, env):
    command = [ROOT / 'tools/dist_train.sh', spied_config, 2]
    flags = ['--amp', '--auto-scale-lr', '--no-validate']
    run(*command, '--work-dir', 'my run', *flags, *SPY, **env)
    assert_ranks_agree_on_weights_and_differ_in_masks('my run')

    run(*command, '--work-dir', 'rest', '--resume', 'my run/epoch_2.pth', *flags, **env)
    assert_identical(
        *(read_raw(f'{name}/epoch_4.pth')['state_dict'] for name in ('rest', 'my run'))
    )


def test_ranks_draw_different_random_masks(spied_config, env):
    command = [ROOT / 'tools/dist_train.sh', spied_config, 2, '--work-dir', 'run']
    run(*command, *SPY, 'model.masking.hard_share=(0,0)', **env)
    assert_ranks_agree_on_weights_and_differ_in_masks('run')


@pytest.fixture
def slurm(env):
    Path('srun').write_text(FAKE_SRUN)
    Path('srun').chmod(0o755)
    return dict(env, PATH=f'{Path.cwd()}:/usr/bin:/bin', GPUS='2', SRUN_ARGS='--qos=a --time=1')


@pytest.mark.parametrize('task', ['probe', 'detect', 'segment'])
def test_two_ranks_train_a_benchmark_and_score_five_images_as_one_does(benchmark, task, env, slurm):
    config = benchmark(task)
    run(ROOT / 'tools/dist_train.sh', config, 2, '--work-dir', 'run', **env)
    assert hpm_mm.evaluate(config, 'run', work_dir='one') == metrics_of('run')
    if task == 'probe':
        run(ROOT / 'tools/slurm_test.sh', 'main', 'job', config, 'run', '--work-dir=two', **slurm)
    else:
        run(ROOT / 'tools/dist_test.sh', config, 'run', 2, '--work-dir=two', **env)
    assert metrics_of('two') == metrics_of('run')


def test_slurm_train(spied_config, slurm):
    run(ROOT / 'tools/slurm_train.sh', 'main', 'job', spied_config, 'run', *SPY, **slurm)
    asked = set(Path('srun_arguments').read_text().split())
    assert {'--partition=main', '--job-name=job', '--ntasks=2', '--gres=gpu:2', '--qos=a'} <= asked
    assert_ranks_agree_on_weights_and_differ_in_masks('run')


@pytest.mark.skipif(not Path('/proc/self/task').is_dir(), reason='threads are listed only on Linux')
def test_no_thread_of_the_group_is_left_to_abort_the_exit(config_file, env):
    code = (
        'import sys, pathlib, hpm_mm\n'
        'runner = hpm_mm.train(sys.argv[1], work_dir="run", launcher="pytorch")\n'
        'print("threads:", [p.read_text() for p in pathlib.Path("/proc/self/task").glob("*/comm")])'
    )
    output = run(
        sys.executable, '-c', code, config_file, RANK='0', LOCAL_RANK='0', WORLD_SIZE='1', **env
    )
    assert 'gloo' not in output[output.index('threads: [') :]
