import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpm_mm import UsageError
from hpm_mm.datasets import Draw, HPMImageFolder, HPMSampler, list_images
from hpm_mm.datasets.listing import PackedPaths


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_listing_finds_images_at_any_depth_and_nothing_else():
    touch('d/b.JPG', 'd/a.png', 'd/x/y/c.jpeg', 'd/notes.txt', 'd/._a.png', 'd/.cache/e.png')
    touch('d/run/last_checkpoint', 'd/run/hard_patches.png', 'd/a.hpm.png', 'elsewhere/f.webp')
    os.symlink('../elsewhere', 'd/link')
    os.symlink('..', 'd/x/loop')
    assert list_images('d') == ['d/a.png', 'd/b.JPG', 'd/link/f.webp', 'd/x/y/c.jpeg']


def test_packed_paths_keep_any_name():
    paths = ['a.png', 'größe/写真.jpg', os.fsdecode(b'latin-\xe9.jpg')]
    packed = PackedPaths(paths)
    assert [packed[index] for index in range(len(packed))] == paths


def test_a_folder_of_broken_files_is_an_error_and_no_hang():
    touch('d/a.jpg', 'd/b.jpg')
    with pytest.raises(UsageError, match=r'Most files in d are unreadable.*a\.jpg'):
        HPMImageFolder('d')[0]


def test_a_crop_depends_on_its_seed_alone(photos):
    dataset = HPMImageFolder(str(photos), img_size=(16, 24))
    first, again, other = (dataset[Draw(3, seed)]['inputs'] for seed in (1, 1, 2))
    assert first.shape == (3, 16, 24)
    assert first.equal(again)
    assert not first.equal(other)


def draws(num_images, step_size, rank=0, world_size=1, epoch=0):
    with mock.patch('hpm_mm.datasets.sampler.get_dist_info', return_value=(rank, world_size)):
        sampler = HPMSampler(range(num_images), step_size, seed=0)
    sampler.set_epoch(epoch)
    result = [(int(draw), draw.seed) for draw in sampler]
    assert len(result) == len(sampler)
    return result


@given(num_images=st.integers(1, 60), step_size=st.integers(1, 6), ranks=st.integers(1, 4))
def test_ranks_share_whole_steps_of_one_order(num_images, step_size, ranks):
    total = step_size * ranks
    alone = draws(num_images, total)
    assert len(alone) == max(num_images - num_images % total, total)
    assert len({index for index, _ in alone}) == min(len(alone), num_images)
    assert len({seed for _, seed in alone}) == len(alone)
    for rank in range(ranks):
        assert draws(num_images, step_size, rank, ranks) == alone[rank::ranks]


def test_each_epoch_has_its_own_order():
    first, second = ([index for index, _ in draws(20, 1, epoch=epoch)] for epoch in (0, 1))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(20))
