import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from torchvision.transforms import RandomResizedCrop

from hpm_mm.datasets.images import RandomCrop, read_central_crop, read_image

CROP = RandomCrop((32, 32), area=(0.2, 1.0), ratio=(3 / 4, 4 / 3), flip_prob=0.5)


def saved_and_read(image, name='image.png', **options):
    image.save(name, **options)
    return np.asarray(read_image(name, min_side=10_000))


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(0, 99))
def test_a_crop_lies_inside_the_image(width, height, seed):
    left, top, right, bottom = CROP.choose_box(width, height, random.Random(seed))
    assert 0 <= left < right <= width
    assert 0 <= top < bottom <= height


def test_crops_are_distributed_like_those_of_torchvision():
    rng, blank = random.Random(0), torch.empty(1, 375, 500)
    boxes = np.array([CROP.choose_box(500, 375, rng) for _ in range(4000)])
    ours = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
    theirs = [RandomResizedCrop.get_params(blank, CROP.area, CROP.ratio) for _ in range(4000)]
    theirs = np.array(theirs)[:, [1, 0, 3, 2]]
    quantiles = [np.quantile(sample, [0.1, 0.5, 0.9], axis=0) for sample in (ours, theirs)]
    np.testing.assert_allclose(*quantiles, atol=8)


def test_half_of_the_crops_are_flipped():
    Image.linear_gradient('L').rotate(90).save('ramp.png')
    crops = [CROP.read('ramp.png', random.Random(seed)) for seed in range(200)]
    assert 80 < sum(crop[0, 0, 0] > crop[0, 0, -1] for crop in crops) < 120


def test_a_large_jpeg_decoded_small_gives_the_same_crop():
    coarse = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((1600, 1200), Image.Resampling.BICUBIC).save('big.jpg')
    full = Image.open('big.jpg').crop((200, 0, 1400, 1200)).resize((32, 32))
    ours = read_central_crop('big.jpg', (32, 32)).permute(1, 2, 0).numpy()
    assert read_image('big.jpg', min_side=64).size == (200, 150)
    assert np.abs(ours.astype(int) - np.asarray(full)).mean() < 2


@pytest.mark.parametrize('size', [(24, 36), (96, 144)])
def test_resizing_is_pillows_antialiased_bicubic(size):
    noise = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(60, 90, 3), dtype=np.uint8)
    )
    noise.save('noise.png')
    ours = read_central_crop('noise.png', size).permute(1, 2, 0).numpy()
    np.testing.assert_allclose(ours, noise.resize(size[::-1], Image.Resampling.BICUBIC), atol=2)


def test_exif_rotation_is_applied():
    upright = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(saved_and_read(Image.fromarray(np.rot90(upright)), exif=exif), upright)


@pytest.mark.parametrize('white', [255, 4095, 65535])
def test_deep_grey_keeps_its_contrast(white):
    ramp = Image.fromarray(np.array([[0, white // 5, white]], dtype=np.uint16))
    assert saved_and_read(ramp, 'ramp.tif')[0, :, 0].tolist() == [0, 51, 255]


def test_transparency_shows_white():
    image = Image.fromarray(np.array([[[9, 9, 9, 0], [1, 2, 3, 255]]], dtype=np.uint8))
    assert saved_and_read(image).tolist() == [[[255, 255, 255], [1, 2, 3]]]


@pytest.mark.parametrize('orientation', [1, 6])
@pytest.mark.parametrize('seed', range(6))
def test_a_crop_chosen_before_decoding_is_that_of_the_whole_picture(orientation, seed):
    coarse = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(coarse).resize((803, 501), Image.Resampling.BICUBIC).save('a.jpg', exif=exif)
    upright = ImageOps.exif_transpose(Image.open('a.jpg'))
    crop = RandomCrop((32, 48), CROP.area, CROP.ratio, flip_prob=0)
    box = crop.choose_box(*upright.size, random.Random(seed))

    ours = crop.read('a.jpg', random.Random(seed)).permute(1, 2, 0).numpy().astype(int)
    expected = upright.crop(box).resize((48, 32), Image.Resampling.BICUBIC)
    assert np.abs(ours - np.asarray(expected)).mean() < 5  # the box's edges are rounded
