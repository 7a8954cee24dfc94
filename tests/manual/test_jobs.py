"""Two of the manual's jobs, through the real launchers."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from mmpretrain.registry import MODELS

import hpm_mm
from hpm_mm.apis import load_config
from hpm_mm.errors import CheckpointWarning
from tests.builders import (
    BASE_CONFIG,
    BENCHMARKS,
    ROOT,
    assert_identical,
    error_of,
    hpm,
    metrics_of,
    read_raw,
    run,
)
from tests.manual.pages import blocks_of, run_block, shrinking_options

pytestmark = pytest.mark.usefixtures('readers_folder')


def on_two_nodes(config, work_dir, env, *options):
    command = [ROOT / 'tools/dist_train.sh', config, 1, '--work-dir', work_dir]
    command += [*shrinking_options(config), *options]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda rank: run(*command, NNODES='2', NODE_RANK=rank, **env), '01'))


def test_two_nodes_pretrain_and_then_detect_and_segment(env):
    on_two_nodes(BASE_CONFIG, 'hpm', env)
    assert read_raw('hpm/epoch_1.pth')['meta']['hpm_mm']['total_batch'] == 4
    start = read_raw('hpm/epoch_1.pth')['state_dict']
    for task, metric in dict(detect='coco/bbox_mAP', segment='mIoU').items():
        options = ['model.backbone.init_cfg.checkpoint=hpm', 'optim_wrapper.optimizer.lr=0']
        on_two_nodes(BENCHMARKS[task], task, env, *options)
        assert metrics_of(task)[metric] >= 0
        key = 'backbone.layers.1.attn.qkv.weight'
        assert_identical(read_raw(f'{task}/iter_4.pth')['state_dict'][key], start[key])


def test_nodes_that_do_not_share_the_work_dir_refuse_to_resume(config_file, finished_run, env):
    shutil.copytree(finished_run, 'node0')

    def refusal(rank):
        command = [ROOT / 'tools/dist_train.sh', config_file, 1, f'--work-dir=node{rank}']
        with pytest.raises(AssertionError) as failure:
            run(*command, '--resume', NNODES='2', NODE_RANK=rank, **env)
        return str(failure.value)

    with ThreadPoolExecutor() as pool:
        assert 'epoch_4.pth and none. Put the work dir on' in ''.join(pool.map(refusal, '01'))


def test_a_masking_from_another_package_trains_and_is_published(config_file, env, capsys):
    for language, code in blocks_of('docs/architecture.md')[:2]:
        run_block(language, code)
    shutil.copy(config_file, 'paper.py')
    run(ROOT / 'tools/dist_train.sh', 'centre.py', 2, '--work-dir=run', PYTHONPATH='.', **env)

    assert 'CentreMasking' not in MODELS
    with pytest.warns(CheckpointWarning, match="author's own masking"):
        weights = hpm_mm.publish('run', 'release', name='mine')
        hpm('visualize', 'release', 'a.jpg', '--out=panels')
    assert read_raw(weights)['meta']['hpm_mm']['model']['masking']['kind'] == 'custom'

    cfg = load_config('release/mine.py')
    cfg.model.masking.pull = 1e4
    mask = MODELS.build(cfg.model).draw_mask(torch.randn(3, 3, 32, 32), progress=0.7)
    assert mask.masked[:, : mask.num_hard].sort().values.tolist() == [[5, 6, 9, 10]] * 3

    Path('centre.py').write_text(Path('centre.py').read_text().replace('my_masks', 'my_typo'))
    assert "No module named 'my_typo'" in error_of(capsys, 'train', 'centre.py')
