import shutil
from pathlib import Path

import pytest
import torch
from mmengine.runner import Runner

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.apis import load_config
from tests.builders import AUTHORS_FILE, assert_identical, read_raw, training_state
from tests.spy import SPY_OPTIONS, spy_records


@pytest.fixture
def halfway(finished_run):
    """A work dir as a run stopped in its third epoch leaves it."""
    Path('run').mkdir()
    shutil.copy(finished_run / 'epoch_2.pth', 'run')
    return 'run'


@pytest.mark.parametrize(
    'options',
    [
        {},
        {'train_dataloader.num_workers': 1},
        {'train_dataloader.batch_size': 1, 'optim_wrapper.accumulative_counts': 3},
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(config_file, options):
    hpm_mm.train(config_file, work_dir='whole', cfg_options=options)
    hpm_mm.train(config_file, work_dir='rest', resume='whole/epoch_2.pth', cfg_options=options)
    assert not Path('rest/epoch_2.pth').exists()
    assert_identical(training_state('rest'), training_state('whole'))
    assert load_config('rest/tiny.py').load_from is None


def test_a_stock_runner_resumes_too(config_file, finished_run):
    cfg = load_config(config_file)
    cfg.merge_from_dict(dict(work_dir='run', resume=True, load_from=f'{finished_run}/epoch_2.pth'))
    Runner.from_cfg(cfg).train()
    assert_identical(training_state('run'), training_state(finished_run))


def test_more_epochs_and_another_batch_are_applied(config_file, halfway):
    options = {
        'train_cfg.max_epochs': 5,
        'train_dataloader.batch_size': 8,
        'optim_wrapper.optimizer.weight_decay': 0.2,
        **SPY_OPTIONS,
    }
    hpm_mm.train(config_file, work_dir=halfway, resume=True, cfg_options=options)
    records = spy_records(halfway)
    assert [record['num_hard'] for record in records] == [3, 3, 4, 4, 6, 6]
    # The fourth epoch starts halfway down the cosine.
    assert records[2]['rate'] == pytest.approx(1.5e-4 * 8 / 2)
    assert read_raw('run/epoch_5.pth')['optimizer']['param_groups'][0]['weight_decay'] == 0.2


def test_fewer_epochs_than_were_run_are_refused(config_file, halfway):
    with pytest.raises(UsageError, match='from epoch 2, past the 1 epochs'):
        hpm_mm.train(
            config_file, work_dir=halfway, resume=True, cfg_options={'train_cfg.max_epochs': 1}
        )


def test_a_used_work_dir_is_left_untouched(config_file, halfway):
    with pytest.raises(UsageError, match='already holds a run'):
        hpm_mm.train(config_file, work_dir=halfway)
    assert [path.name for path in Path(halfway).iterdir()] == ['epoch_2.pth']


def test_resuming_one_run_into_the_work_dir_of_another_is_refused(
    config_file, halfway, finished_run
):
    with pytest.raises(UsageError, match='holds another run'):
        hpm_mm.train(config_file, work_dir=halfway, resume=f'{finished_run}/epoch_1.pth')
    hpm_mm.train(config_file, work_dir=halfway, resume='run/epoch_2.pth')


def test_a_work_dir_names_its_own_latest_checkpoint(config_file, halfway, finished_run):
    hpm_mm.train(config_file, work_dir=halfway, resume=halfway)
    assert_identical(training_state(halfway), training_state(finished_run))


def test_another_config_in_the_work_dir_is_kept(config_file, halfway):
    Path('run/tiny.py').write_text('mine = 1')
    hpm_mm.train(config_file, work_dir=halfway, resume=True)
    assert Path('run/tiny.py.1.bak').read_text() == 'mine = 1'


def test_resuming_runs_no_code_from_the_checkpoint(config_file, halfway):
    checkpoint = read_raw('run/epoch_2.pth')
    checkpoint['meta']['config'] = "open('ran', 'w').close()"
    torch.save(checkpoint, 'run/epoch_2.pth')
    hpm_mm.train(config_file, work_dir=halfway, resume=True)
    assert not Path('ran').exists()


def test_load_from_refuses_weights_of_another_model(config_file):
    with pytest.raises(UsageError, match='does not fit the model'):
        hpm_mm.train(config_file, work_dir='run', cfg_options={'load_from': str(AUTHORS_FILE)})
