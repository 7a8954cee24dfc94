import shutil

import numpy as np
import pytest
import torchvision.transforms.functional as reference
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hpm_mm import UsageError
from hpm_mm.datasets import Draw, HPMClassFolders, HPMLoadEvaluationCrop, HPMLoadRandomCrop
from hpm_mm.datasets.images import evaluation_crop, read_image, read_size
from tests.labelled_data import COLORS, save, save_sideways, write_class_folders


@pytest.fixture
def root(tmp_path):
    return write_class_folders(tmp_path / 'data')


def labelled(dataset):
    records = map(dataset.get_data_info, range(len(dataset)))
    return [(record['img_path'], dataset.classes[record['gt_label']]) for record in records]


def test_a_class_that_val_lacks_shifts_no_label(root):
    shutil.rmtree(root / 'val/blue')
    (root / 'train/.ipynb_checkpoints').mkdir()
    (root / 'val').rename(root / 'Validation')
    dataset = HPMClassFolders(root, 'val')
    assert dataset.metainfo['classes'] == sorted(COLORS)
    assert len(dataset) == 4
    assert all(f'/{name}/' in path for path, name in labelled(dataset))


def test_imagenets_list_files_label_a_flat_val_folder(root):
    (root / 'meta').mkdir()
    (root / 'meta/train.txt').write_text('red/0.png 3\r\ngreen/1.png 0\r\n\r\n')
    (root / 'meta/val.txt').write_text('a b.png 3\n')
    assert HPMClassFolders(root, 'train').classes == ['green', '1', '2', 'red']
    assert labelled(HPMClassFolders(root, 'val')) == [(str(root / 'val/a b.png'), 'red')]
    with pytest.raises(UsageError, match=r'a b\.png cannot be read'):
        HPMClassFolders(root, 'val').drop_unreadable()
    (root / 'meta/val.txt').write_text('1.png 0\n')
    assert labelled(HPMClassFolders(root, 'val')) == [(str(root / 'val/green/1.png'), 'green')]


@pytest.mark.parametrize(
    ('spoil', 'message'),
    [
        (lambda root: shutil.rmtree(root), 'does not exist(?s:.*)DATA/val/cat'),
        (lambda root: shutil.rmtree(root / 'val'), 'no val folder(?s:.*)DATA/val/cat'),
        (lambda root: (root / 'val/red').rename(root / 'val/Red'), 'Red.*Did you mean red'),
        (lambda root: shutil.copy(root / 'val/red/0.png', root / 'val'), "0.png is in no class's"),
    ],
)
def test_a_wrong_layout_is_explained(root, spoil, message):
    spoil(root)
    with pytest.raises(UsageError, match=message):
        HPMClassFolders(root, 'val')


def test_a_draw_fixes_the_crop_and_only_training_has_stand_ins(root):
    for split in ('train', 'val'):
        (root / split / 'blue/2.png').write_text('no image')
    train = HPMClassFolders(root, 'train', pipeline=[HPMLoadRandomCrop((16, 24))])
    first, again, other = (train[Draw(1, seed)]['img'] for seed in (1, 1, 2))
    assert first.shape == (16, 24, 3)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    stand_in = train[Draw(0, 1)]
    assert '2.png cannot be read' in stand_in['skipped']
    assert f'/{train.classes[stand_in["gt_label"]]}/' in stand_in['img_path']
    with pytest.raises(UsageError, match=r'2\.png cannot be read'):
        HPMClassFolders(root, 'val', pipeline=[HPMLoadEvaluationCrop((16, 16))])[0]


@given(st.integers(20, 400), st.integers(20, 400))
def test_the_evaluation_crop_is_torchvisions(width, height):
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    image = Image.fromarray(pixels)
    resized = reference.resize(image, 256, reference.InterpolationMode.BICUBIC)
    assert np.array_equal(evaluation_crop(image, (224, 224)), reference.center_crop(resized, 224))


def test_pipelines_get_bgr(tmp_path):
    save(Image.new('RGB', (40, 30), (200, 100, 0)), tmp_path / 'a.png')
    for load in (HPMLoadEvaluationCrop((8, 16)), HPMLoadRandomCrop((8, 16))):
        assert load(dict(img_path='a.png'))['img'][4, 4].tolist() == [0, 100, 200]


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'tif', 'webp'])
def test_the_size_from_the_header_is_that_of_the_upright_picture(tmp_path, suffix):
    save_sideways(np.zeros((20, 30, 3), np.uint8), path := tmp_path / f'a.{suffix}')
    assert read_size(path) == read_image(path).size[::-1] == (20, 30)
