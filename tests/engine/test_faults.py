"""Stops, bad steps and full disks, in one process. tools/test_signals.py has several."""

import errno
import os
import signal
from pathlib import Path
from unittest import mock

import pytest
import torch

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.apis.work_dirs import new_work_dir
from hpm_mm.datasets import HPMImageFolder
from hpm_mm.errors import RunStopped
from hpm_mm.models import HPM
from tests.builders import BENCHMARKS, assert_identical, error_of, read_raw, training_state
from tests.faults import fault
from tests.spy import SPY_OPTIONS, spy_records

ACCUMULATION = {'train_dataloader.batch_size': 1, 'optim_wrapper.accumulative_counts': 3}


def saved(work_dir='run'):
    return sorted(path.name for path in Path(work_dir).glob('*.pth*'))


def stopped(config, options):
    with pytest.raises(RunStopped) as stop:
        hpm_mm.train(config, work_dir='run', cfg_options=options)
    return Path(stop.value.checkpoint).name


@pytest.mark.parametrize(
    ('options', 'at', 'name'),
    [
        ({}, 0, 'iter_1.pth'),
        ({}, 7, 'iter_8.pth'),  # the epoch's last step
        ({}, 15, 'iter_16.pth'),
        ({'train_dataloader.num_workers': 2}, 5, 'iter_6.pth'),
        (ACCUMULATION, 18, 'iter_21.pth'),
        (
            {
                'train_dataloader.sampler': dict(type='DefaultSampler'),
                'model.target_generator': dict(type='EMATarget'),
            },
            9,
            'iter_10.pth',
        ),
    ],
)
def test_a_run_stopped_within_an_epoch_ends_as_an_unbroken_one(config_file, options, at, name):
    if 'train_dataloader.sampler' in options:  # which gives no seeds for the crops
        crop = dict(crop_area=(1, 1), crop_ratio=(2, 2), flip_prob=0)
        options = options | {'train_dataloader.dataset': crop}
    hpm_mm.train(config_file, work_dir='whole', cfg_options=options)
    handler = signal.getsignal(signal.SIGTERM)
    assert stopped(config_file, options | fault('SIGTERM', at)) == name
    assert signal.getsignal(signal.SIGTERM) is handler
    hpm_mm.train(config_file, work_dir='run', resume=True, cfg_options=options)
    assert_identical(training_state('run'), training_state('whole'))
    assert saved() == saved('whole')


@pytest.mark.parametrize('task', BENCHMARKS)
@pytest.mark.parametrize('in_validation', [False, True])
def test_a_stopped_downstream_run_ends_as_an_unbroken_one(benchmark, task, in_validation):
    config = benchmark(task, **{'default_hooks.checkpoint.interval': 100})
    hpm_mm.train(config, work_dir='whole')
    stopped(config, fault('SIGINT', 0 if in_validation else 1, in_validation=in_validation))
    assert not Path('run/metrics.json').exists()
    hpm_mm.train(config, work_dir='run', resume=True)
    assert_identical(training_state('run'), training_state('whole'))
    assert Path('run/metrics.json').read_text() == Path('whole/metrics.json').read_text()


def test_a_run_with_mmdets_batch_sampler_resumes_exactly(benchmark):
    options = {
        'train_dataloader.batch_sampler': dict(type='AspectRatioBatchSampler'),
        'train_dataloader.num_workers': 1,
        'train_cfg.max_iters': 9,
    }
    hpm_mm.train(config := benchmark('detect', **options), work_dir='whole')
    hpm_mm.train(config, work_dir='run', resume='whole/iter_1.pth')
    assert_identical(training_state('run'), training_state('whole'))


def test_a_resume_loads_no_past_batch_and_keeps_a_random_seed(config_file):
    options = {'randomness.seed': None, 'train_cfg.max_epochs': 1, 'default_hooks.monitor': None}
    stopped(config_file, options | fault('SIGTERM', 2))
    read = HPMImageFolder.__getitem__
    with mock.patch.object(HPMImageFolder, '__getitem__', autospec=True, side_effect=read) as spy:
        hpm_mm.train(config_file, work_dir='run', resume=True, cfg_options=options)
    assert spy.call_count == 4
    options['randomness.seed'] = read_raw('run/epoch_1.pth')['meta']['seed']
    hpm_mm.train(config_file, work_dir='whole', cfg_options=options)
    assert_identical(training_state('run'), training_state('whole'))


@pytest.mark.parametrize(('size', 'counts'), [(2, 2), (2, 1)])
def test_another_batch_goes_on_with_the_next_image(config_file, size, counts, capsys):
    hpm_mm.train(config_file, work_dir='whole', cfg_options=SPY_OPTIONS)
    stopped(config_file, fault('SIGTERM', 5))
    options = {'train_dataloader.batch_size': size, 'optim_wrapper.accumulative_counts': counts}
    hpm_mm.train(config_file, work_dir='run', resume=True, cfg_options=options | SPY_OPTIONS)
    rest, whole = (torch.cat([r['inputs'] for r in spy_records(run)]) for run in ('run', 'whole'))
    assert_identical(rest, whole[6 * 4 :])
    assert ('total batch changes from 4 to 2' in capsys.readouterr().out) == (counts == 1)


def test_the_timer_saves_in_an_epoch_and_old_files_go_only_after_new_ones(config_file, monkeypatch):
    seen, replace = [], Path.replace

    def watch(draft, target):
        if target.suffix == '.pth':
            seen.append((target.stem, {Path(name).stem for name in saved() if name != draft.name}))
        return replace(draft, target)

    monkeypatch.setattr(Path, 'replace', watch)
    options = {
        'default_hooks.checkpoint.max_minutes': 0,
        'default_hooks.checkpoint.max_keep_ckpts': 1,
        'optim_wrapper.accumulative_counts': 2,
        'train_cfg.max_epochs': 2,
        'default_hooks.checkpoint.max_time_share': 1e-4,
    }
    hpm_mm.train(config_file, work_dir='run', cfg_options=options)
    assert seen == [
        ('iter_2', set()),
        ('iter_4', {'iter_2'}),
        ('epoch_1', {'iter_4'}),
        ('iter_6', {'epoch_1'}),
        ('iter_8', {'epoch_1', 'iter_6'}),
        ('epoch_2', {'epoch_1', 'iter_8'}),
    ]
    assert saved() == ['epoch_2.pth']


@pytest.mark.parametrize('variable', ['SLURM_RESTART_COUNT', 'TORCHELASTIC_RESTART_COUNT'])
def test_a_restarted_job_carries_on(photos, variable, monkeypatch):
    options = dict(img_size=16, patch_size=8, epochs=1, cfg_options=fault('SIGTERM', 0))
    with pytest.raises(RunStopped):
        hpm_mm.pretrain(photos, **options)
    [work_dir] = Path('work_dirs').iterdir()
    monkeypatch.setenv(variable, '0')
    with pytest.raises(UsageError, match='already holds a run'):
        hpm_mm.pretrain(photos, work_dir=work_dir, **options)
    other = hpm_mm.pretrain(photos, seed=1, **options)  # a later job, on the same images
    monkeypatch.setenv(variable, '1')
    assert hpm_mm.pretrain(photos, **options) == work_dir
    assert saved(work_dir) == ['epoch_1.pth']
    monkeypatch.setenv('SLURM_JOB_ID', 'another')
    assert hpm_mm.pretrain(photos, **options) not in (work_dir, other)


def test_commands_that_start_together_get_their_own_work_dirs():
    assert [new_work_dir('photos').name for _ in range(3)] == ['photos', 'photos-2', 'photos-3']


def test_a_retry_does_not_take_over_the_run_that_it_was_refused(config_file, monkeypatch):
    stopped(config_file, fault('SIGTERM', 1))
    Path('launch').mkdir()
    for attempt in '01':
        monkeypatch.setenv('TORCHELASTIC_RESTART_COUNT', attempt)
        monkeypatch.setenv('TORCHELASTIC_ERROR_FILE', f'launch/attempt_{attempt}/0/error.json')
        with pytest.raises(UsageError, match='already holds a run'):
            hpm_mm.train(config_file, work_dir='run')


@pytest.mark.parametrize(
    ('what', 'culprit'),
    [('features', 'loss_pred and loss_rec'), ('gradient', 'the gradient'), ('loss', 'loss_pred')],
)
@pytest.mark.parametrize(
    ('options', 'bad', 'steps'), [({}, (5, 6), 14), (ACCUMULATION, (9, 13), 18)]
)
def test_a_bad_step_changes_nothing(config_file, capsys, what, culprit, options, bad, steps):
    hpm_mm.train(config_file, work_dir='run', cfg_options=options | fault(what, bad) | SPY_OPTIONS)
    counts, records = options.get('optim_wrapper.accumulative_counts', 1), spy_records('run')
    output = capsys.readouterr().out
    for iteration in bad:
        last = iteration - iteration % counts + counts - 1
        assert_identical(records[last]['after'], records[last + 1 - counts]['before'])
        assert f'Skipped iteration {last + 1}: {culprit} was not finite' in output
    weights, optimizer = training_state('run')
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert {int(state['step']) for state in optimizer.values()} == {steps}


@pytest.mark.parametrize('task', BENCHMARKS)
def test_a_bad_step_spares_a_downstream_model_and_its_batch_norm(benchmark, task, capsys):
    hpm_mm.train(benchmark(task), work_dir='run', cfg_options=fault('features', 1))
    weights, optimizer = training_state('run')
    assert all(tensor.isfinite().all() for tensor in weights.values())
    assert {int(state.get('step', 3)) for state in optimizer.values()} == {3}  # SGD counts none
    assert 'Skipped iteration 2: ' in capsys.readouterr().out


@pytest.mark.parametrize(('first_bad', 'last'), [(4, 14), (12, 16)])
def test_bad_steps_that_persist_stop_the_run(config_file, finished_run, first_bad, last):
    options = fault('loss', list(range(first_bad, 16)))
    with pytest.raises(UsageError, match=f'iteration {last}, loss_pred was not finite'):
        hpm_mm.train(config_file, work_dir='run', cfg_options=options)
    assert_identical(training_state('run'), training_state(finished_run / saved()[-1]))
    assert saved()[-1] == f'epoch_{first_bad // 4}.pth'


def test_a_full_disk_is_explained_and_costs_no_checkpoint(config_file, finished_run, capsys):
    options = {'default_hooks.checkpoint.max_keep_ckpts': 1}
    stopped(config_file, options | fault('SIGTERM', 5))
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def write_half(checkpoint, path, **_):
        Path(path).write_bytes(b'half')
        raise full

    with mock.patch('hpm_mm.engine.runner.write_file', write_half):
        message = error_of(capsys, 'train', 'run/tiny.py', '--resume')
    assert 'the disk is full' in message
    assert saved() == ['epoch_1.pth', 'iter_6.pth']
    hpm_mm.train('run/tiny.py', resume=True)
    assert_identical(training_state('run'), training_state(finished_run))


@pytest.mark.parametrize(
    ('owner', 'name', 'fail', 'advice'),
    [
        (HPM, 'loss', lambda *_: torch.empty(2**50), 'out of memory. With --cfg-options, lower'),
        (HPMImageFolder, '__getitem__', lambda *_: bytes(2**50), 'out of memory'),
        (HPMImageFolder, '__getitem__', lambda *_: os._exit(1), 'a loader worker was killed'),
    ],
)
def test_a_lack_of_memory_says_what_to_change(config_file, capsys, owner, name, fail, advice):
    workers = 'train_dataloader.num_workers=1'
    with mock.patch.object(owner, name, fail):
        assert advice in error_of(capsys, 'train', config_file, '--cfg-options', workers)


def test_logged_values_do_not_pile_up(config_file, monkeypatch):
    monkeypatch.setattr('hpm_mm.compat.log_buffers.MIN_LENGTH', 12)
    hub = hpm_mm.train(config_file, work_dir='run').message_hub
    assert {len(buffer.data[0]) for buffer in hub.log_scalars.values()} == {12}
