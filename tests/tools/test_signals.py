"""Real processes, really signalled and killed."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import torch

import hpm_mm
from hpm_mm.apis import load_config
from tests.builders import ROOT, assert_identical, environment, run, training_state
from tests.faults import fault

DIST_TRAIN = ROOT / 'tools/dist_train.sh'
HARD_CASE = {
    'train_dataloader.num_workers': 1,
    'train_dataloader.batch_size': 1,
    'optim_wrapper.accumulative_counts': 2,
    'custom_imports.imports': ['hpm_mm', 'tests.faults'],
}
pytestmark = pytest.mark.skipif(sys.platform != 'linux', reason='workers are shielded on Linux')


def write_config(source, options, name='faulty.py'):
    cfg = load_config(source)
    cfg.merge_from_dict(HARD_CASE | options)
    cfg.dump(name)
    return name


@pytest.fixture(scope='module')
def unbroken(tmp_path_factory, config_file):
    """The state after a run on two ranks."""
    folder = tmp_path_factory.mktemp('unbroken')
    config = write_config(config_file, {}, folder / 'config.py')
    run(
        sys.executable,
        ROOT / 'tools/torchrun.py',
        '--nproc-per-node=2',
        '--rdzv-backend=c10d',
        '--rdzv-endpoint=127.0.0.1:0',
        '--local-addr=127.0.0.1',
        ROOT / 'tools/train.py',
        config,
        '--launcher=pytorch',
        '--work-dir',
        folder / 'run',
        PYTHONPATH=str(ROOT),
    )
    return training_state(folder / 'run')


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def launched(*command, **env):
    with open('output', 'a') as output:
        process = psutil.Popen(
            list(map(str, command)),
            env=environment(PYTHONPATH=str(ROOT), **env),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        print(Path('output').read_text())


def family_once_waiting(process):
    wait_for(lambda: Path('waiting').exists() or process.poll() is not None)
    return [process, *process.children(recursive=True)]


def assert_stopped_cleanly(process, family, number):
    assert process.wait(100) == 128 + number
    wait_for(lambda: all(map(has_ended, family)), 20)
    output = Path('output').read_text()
    assert 'Traceback' not in output
    assert output.count('hpm: stopped. --resume continues from') == 1


def test_sigterm_for_every_process_of_two_ranks_saves_and_resumes(config_file, unbroken, env):
    config = write_config(config_file, fault('wait', 4))
    with launched(DIST_TRAIN, config, 2, '--work-dir=run', **env) as process:
        for member in (family := family_once_waiting(process)):  # as Slurm does
            member.terminate()
        assert_stopped_cleanly(process, family, signal.SIGTERM)
    assert [path.name for path in Path('run').glob('*.pth')] == ['iter_6.pth']
    run(DIST_TRAIN, config, 2, '--work-dir=run', SLURM_RESTART_COUNT='1', **env)
    assert_identical(training_state('run'), unbroken)


@pytest.mark.parametrize('gpus', [1, 2])
def test_ctrl_c_saves_and_the_total_batch_outlives_the_number_of_ranks(photos, gpus, capsys):
    options = [
        'train_dataloader.num_workers=1',
        'custom_imports.imports=[hpm_mm,tests.faults]',
        *(f'default_hooks.fault.{each}' for each in ('type=FaultHook', 'what=wait', 'at=1')),
    ]
    flags = ['--img-size=16', '--patch-size=8', '--batch-size=4', '--epochs=1', f'--gpus={gpus}']
    command = ['hpm', 'pretrain', photos, *flags, '--work-dir=run', '--cfg-options', *options]
    with launched(*command) as process:
        family = family_once_waiting(process)
        os.killpg(process.pid, signal.SIGINT)
        assert_stopped_cleanly(process, family, signal.SIGINT)
    assert Path('run/iter_2.pth').exists()
    hpm_mm.pretrain(work_dir='run', resume=True, gpus=1)
    assert 'total batch changes' not in capsys.readouterr().out
    assert {int(state['step']) for state in training_state('run')[1].values()} == {4}


def test_torchrun_restarts_a_killed_rank_and_the_run_carries_on(config_file, unbroken, env):
    config = write_config(config_file, fault('SIGKILL', 19, rank=1))
    output = run(DIST_TRAIN, config, 2, '--work-dir=run', PET_MAX_RESTARTS='1', **env)
    assert 'resumed epoch: 2' in output
    assert_identical(training_state('run'), unbroken)


def test_a_rank_ends_with_an_error_when_the_other_dies_and_no_launcher_helps(config_file, env):
    command = ['hpm', 'train', write_config(config_file, fault('SIGKILL', 9, rank=1))]
    command += ['--launcher=pytorch', '--work-dir=run']
    first, second = (dict(env, WORLD_SIZE='2', RANK=rank, LOCAL_RANK=rank) for rank in '01')
    with launched(*command, **first) as survivor, launched(*command, **second):
        assert survivor.wait(200) == 1
    assert 'hpm: error: another process of this run has ended' in Path('output').read_text()


def test_ranks_keep_other_runs_out_and_do_not_outlive_a_killed_launcher(config_file, env):
    config = write_config(config_file, fault('wait', list(range(32))))
    with launched(DIST_TRAIN, config, 2, '--work-dir=run', **env) as process:
        family = family_once_waiting(process)
        with pytest.raises(hpm_mm.UsageError, match='is training in run right now'):
            hpm_mm.train(config, work_dir='run', resume=True)
        process.kill()
        wait_for(lambda: all(map(has_ended, family)), 20)


def test_a_bad_loss_on_one_rank_is_skipped_on_both(config_file, env):
    output = run(
        DIST_TRAIN, write_config(config_file, fault('loss', 4, rank=1)), 2, '--work-dir=run', **env
    )
    assert 'Skipped iteration 6: loss_pred was not finite' in output
    assert {int(state['step']) for state in training_state('run')[1].values()} == {15}


def train_on_a_slow_disk(config):
    os.setsid()
    torch.set_num_threads(1)
    flush = os.fsync
    os.fsync = lambda descriptor: (time.sleep(0.01), flush(descriptor))
    hpm_mm.train(config, work_dir='run', resume=True)


@pytest.mark.slow
def test_twenty_kills_at_random_moments_lose_nothing(config_file, monkeypatch):
    monkeypatch.setenv('PYTHONPATH', str(ROOT))
    options = {'train_cfg.max_epochs': 24, 'default_hooks.checkpoint.max_keep_ckpts': 1}
    hpm_mm.train(write_config(config_file, options), work_dir='whole')
    config = write_config(config_file, options | {'default_hooks.checkpoint.max_minutes': 0.002})
    launcher, rng = multiprocessing.get_context('forkserver'), random.Random(0)
    launcher.set_forkserver_preload([__name__])  # so that each launch is quick

    def drafts():
        with suppress(FileNotFoundError):
            return {(path, path.stat().st_mtime_ns) for path in Path('run').glob('*.pth.partial')}
        return set()

    kills_in_a_save = 0
    for kill in range(20):
        stale = drafts()
        (process := launcher.Process(target=train_on_a_slow_disk, args=[config])).start()
        if kill % 4:
            wait_for(lambda stale=stale: drafts() - stale)
        time.sleep(rng.uniform(0, 0.003 if kill % 4 == 1 else 0.4))
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        kills_in_a_save += bool(drafts() - stale)

    assert kills_in_a_save >= 3
    hpm_mm.train(config, work_dir='run', resume=True)
    assert_identical(training_state('run'), training_state('whole'))
    assert [path.name for path in Path('run').glob('*.pth*')] == ['epoch_24.pth']
