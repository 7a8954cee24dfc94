import shutil

import numpy as np
import pytest
from PIL import Image, ImageFilter

from hpm_mm import UsageError
from hpm_mm.datasets import HPMLabelMapFolders, HPMLoadImage, HPMLoadLabelMap
from tests.labelled_data import label_maps, save, save_sideways, write_label_maps

PALETTE = np.array([(0, 0, 0), (0, 0, 128), (0, 128, 0), (128, 0, 0)], np.uint8)
GREYS = np.array([0, 64, 128, 255], np.uint8)


def read(root, split='val', **options):
    pipeline = [HPMLoadImage(), HPMLoadLabelMap()]
    return HPMLabelMapFolders(root, split, pipeline=pipeline, **options)


def assert_labels(dataset, expected=lambda labels: labels):
    assert len(dataset) == 5
    for index, (_, _, labels) in enumerate(label_maps('val')):
        assert np.array_equal(dataset[index]['gt_seg_map'], expected(labels))


def with_palette(indices, colors):
    image = Image.fromarray(indices)
    image.putpalette(colors.ravel().tolist())
    return image


@pytest.mark.parametrize(
    ('images', 'maps'),
    [('{}/images', '{}/masks'), ('img_dir/{}', 'ann_dir/{}'), ('{}_images', '{}_labels')],
)
def test_layouts(tmp_path, images, maps):
    write_label_maps(tmp_path, images, maps)
    (path := tmp_path / maps.format('val') / '0.png').rename(path.with_name('0_mask.png'))
    shutil.copytree(path.parent, tmp_path / 'val_masks_old')
    assert_labels(read(tmp_path))


@pytest.mark.parametrize(
    ('encode', 'names'),
    [
        (lambda labels: with_palette(labels, PALETTE), '0 1 2 3'),
        (lambda labels: np.dstack([labels] * 3), '0 1 2 3'),
        (lambda labels: labels.astype(np.uint16) * 1000, '0 1000 2000 3000'),
        (lambda labels: GREYS[labels], '0 64 128 255'),
        (lambda labels: with_palette(3 - labels, np.repeat(GREYS[::-1], 3)), '0 64 128 255'),
        (lambda labels: PALETTE[labels], '0 #000080 #008000 #800000'),
        (
            lambda labels: Image.fromarray(PALETTE[labels]).convert('RGBA'),
            '0 #000080 #008000 #800000',
        ),
    ],
)
def test_encodings(tmp_path, encode, names):
    dataset = read(write_label_maps(tmp_path, encode=encode))
    assert dataset.metainfo['classes'] == names.split()
    assert_labels(dataset)


@pytest.mark.parametrize('white', [True, np.uint8(255)])
def test_white_is_a_class_in_a_binary_mask(tmp_path, white):
    dataset = read(write_label_maps(tmp_path, encode=lambda labels: (labels > 0) * white))
    assert_labels(dataset, lambda labels: labels > 0)


def test_255_is_ignored_beside_class_numbers_and_classes_txt_names_them(tmp_path):
    def encode(labels):
        return np.where(labels == 2, 255, labels).astype(np.uint8)

    write_label_maps(tmp_path, encode=encode)
    assert read(tmp_path).classes == ['0', '1', '3']
    (tmp_path / 'classes.txt').write_text('ground\r\nrot\r\ngrün\r\nblau\r\n', 'utf-8-sig')
    assert read(tmp_path).classes == ['ground', 'rot', 'grün', 'blau']
    assert_labels(read(tmp_path), encode)


def test_colours_are_named_only_by_their_values(tmp_path):
    write_label_maps(tmp_path, encode=lambda labels: PALETTE[labels])
    (tmp_path / 'classes.txt').write_text('ground\nred\ngreen\nblue')
    with pytest.raises(UsageError, match='Start each line with its value'):
        read(tmp_path)
    (tmp_path / 'classes.txt').write_text('#800000 dark red\n#000080,blue\n#000000: ground')
    assert read(tmp_path).classes == ['ground', 'blue', '#008000', 'dark red']


def test_a_value_to_ignore_is_no_class(tmp_path):
    (write_label_maps(tmp_path) / 'classes.txt').write_text('void\nred\ngreen\nblue')
    for options in ({}, dict(label_values=[1, 2, 3])):
        dataset = read(tmp_path, ignored_values=0, **options)
        assert dataset.classes == ['red', 'green', 'blue']
        assert_labels(dataset, lambda labels: np.where(labels == 0, 255, labels - 1))


def test_soft_edges_are_refused(tmp_path):
    def blurred(labels):
        return Image.fromarray(labels > 0).convert('L').filter(ImageFilter.GaussianBlur(0.4))

    with pytest.raises(UsageError, match='soft edges'):
        read(write_label_maps(tmp_path, encode=blurred))


def test_ade20k_has_150_classes_and_ignores_0(tmp_path):
    root = write_label_maps(tmp_path / 'ADEChallengeData2016')
    for folder in ('images', 'annotations'):
        (root / folder / 'val').rename(root / folder / 'validation')
    rows = [f'{number} \t0.1\t1\t1\tthing {number}, or so' for number in range(1, 151)]
    (root / 'objectInfo150.txt').write_text('\n'.join(['Idx\tRatio\tTrain\tVal\tName', *rows]))
    dataset = read(root)
    assert dataset.classes == [f'thing {number}' for number in range(1, 151)]
    assert_labels(dataset, lambda labels: np.where(labels == 0, 255, labels - 1))


def test_a_value_of_no_class_is_named(tmp_path):
    with pytest.raises(UsageError, match=r'val/2\.png has the value 3'):
        read(write_label_maps(tmp_path), label_values=[0, 1, 2])[2]


@pytest.mark.parametrize(
    ('spoil', 'message'),
    [
        (lambda path: shutil.rmtree(path.parent), 'no folder of val label maps(?s:.*)DATA/images'),
        (lambda path: path.unlink(), r'no label map.*val/0\.png'),
        (lambda path: Image.open(path).convert('L').save(path, 'JPEG'), r'0\.png is a JPEG'),
        (lambda path: save(np.arange(256, dtype=np.uint8)[None], path), 'more than 254 values'),
        (lambda path: Image.open(path).convert('RGB').save(path), 'different palettes'),
        (lambda path: save(with_palette(np.eye(2, dtype='u1'), PALETTE[::-1]), path), 'palettes'),
        (
            lambda path: (path.parents[2] / 'classes.txt').write_text('a\nb'),
            '2 names.*cannot be matched',
        ),
    ],
)
def test_mistakes_are_explained(tmp_path, spoil, message):
    write_label_maps(tmp_path, encode=lambda labels: with_palette(labels, PALETTE))
    spoil(tmp_path / 'annotations/val/0.png')
    with pytest.raises(UsageError, match=message):
        read(tmp_path)


def test_label_maps_belong_to_the_upright_picture(tmp_path):
    name, pixels, labels = next(label_maps('val'))
    save_sideways(pixels, write_label_maps(tmp_path) / 'images/val' / name)
    dataset = read(tmp_path)
    dataset.check_files()
    assert np.array_equal(dataset[0]['img'][..., ::-1], pixels)

    save(np.rot90(labels), tmp_path / 'annotations/val' / name)
    for load in (dataset.check_files, lambda: dataset[0]):
        with pytest.raises(UsageError, match=r'images/val/0\.png is 64 wide and 48 high'):
            load()
