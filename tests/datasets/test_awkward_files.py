"""Files and folders as users have them, through every way in."""

import os
import shutil
import struct
import zlib
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile

import hpm_mm
from hpm_mm import UsageError
from hpm_mm.datasets import (
    HPMImageFolder,
    HPMLoadEvaluationCrop,
    HPMLoadImage,
    HPMLoadRandomCrop,
    list_images,
    read_central_crop,
)
from hpm_mm.datasets.images import UnreadableImageError, read_image
from hpm_mm.errors import DataWarning
from tests.builders import BENCHMARKS, ROOT, hpm, metrics_of, run

COARSE = np.random.default_rng(0).integers(40, 256, size=(3, 3, 3), dtype=np.uint8)
COLOR = Image.fromarray(COARSE).resize((48, 48), Image.Resampling.BILINEAR)
GREY = COLOR.convert('L')
# What must be done to a picture, for each EXIF orientation to show it upright.
UNTURNED = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}
ODD_NAMES = [os.fsdecode(b'caf\xe9'), 'a b\n[c] {d} 100%s', '写真' * 40]


def deep(picture, bits, suffix, *options, alpha=False):
    """Written by OpenCV, since Pillow cannot write 16-bit colour."""
    pixels = np.atleast_3d(picture)[..., ::-1]
    if alpha:
        pixels = np.dstack([pixels, np.full(pixels.shape[:2], 255)])
    values = (pixels / 255 * (2**bits - 1)).round().astype(np.uint16)
    return lambda path: path.write_bytes(cv2.imencode(suffix, values, options)[1].tobytes())


def turned(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(UNTURNED[orientation](np.asarray(COLOR)))
    return lambda path: stored.save(path, kind, exif=exif, quality=98, subsampling=0, lossless=True)


def saved_as(picture, kind, **options):
    return lambda path: picture.save(path, kind, **options)


RAW_TIFF = (cv2.IMWRITE_TIFF_COMPRESSION, 1)
FILES = {
    **{kind: (COLOR, saved_as(COLOR, kind)) for kind in ('PNG', 'BMP', 'TIFF', 'PPM')},
    'CMYK': (COLOR, saved_as(COLOR.convert('CMYK'), 'JPEG', quality=98)),
    'progressive': (COLOR, saved_as(COLOR, 'JPEG', quality=98, subsampling=0, progressive=True)),
    'grey JPEG': (GREY, saved_as(GREY, 'JPEG', quality=98)),
    'grey with alpha': (GREY, saved_as(GREY.convert('LA'), 'PNG')),
    'palette': (COLOR.quantize(16), saved_as(COLOR.quantize(16), 'PNG')),
    'animation': (GREY, saved_as(GREY, 'GIF', save_all=True, append_images=[GREY.rotate(90)])),
    'broken tags': (COLOR, saved_as(COLOR, 'PNG', exif=b'Exif\0\0nonsense')),
    **{f'JPEG turned {number}': (COLOR, turned(number, 'JPEG')) for number in UNTURNED},
    **{f'{kind} turned': (COLOR, turned(6, kind)) for kind in ('PNG', 'WEBP')},
    **{
        f'{bits}-bit {picture.mode}{suffix}{options}': (
            picture,
            deep(picture, bits, suffix, *options),
        )
        for bits in (10, 12, 16)
        for picture in (COLOR, GREY)
        for suffix, options in (('.png', ()), ('.tif', ()), ('.tif', RAW_TIFF))
    },
    '12-bit RGBA': (COLOR, deep(COLOR, 12, '.png', alpha=True)),
}


@pytest.mark.parametrize('kind', FILES)
def test_every_reader_sees_the_picture_that_a_viewer_shows(kind):
    picture, write = FILES[kind]
    Path('data').mkdir()
    write(path := Path('data/named.JPEG'))
    expected, whole = picture.convert('RGB'), dict(crop_area=(1, 1), crop_ratio=(1, 1), flip_prob=0)
    views = [
        HPMImageFolder('data', (48, 48), **whole)[0]['inputs'].permute(1, 2, 0),
        read_central_crop(path, (48, 48)).permute(1, 2, 0),
        HPMLoadImage()(dict(img_path=path))['img'][..., ::-1],
        HPMLoadRandomCrop((48, 48), **whole)(dict(img_path=path))['img'][..., ::-1],
    ]
    tolerance = 4 if Image.open(path).format == 'JPEG' else 1
    for view in views:
        np.testing.assert_allclose(np.asarray(view, float), expected, atol=tolerance)
    centre = HPMLoadEvaluationCrop((42, 42))(dict(img_path=path))['img'][..., ::-1]
    np.testing.assert_allclose(centre.astype(float), expected.crop((3, 3, 45, 45)), atol=tolerance)


def test_a_dim_16_bit_picture_stays_dim_and_its_clear_value_shows_white():
    Image.fromarray(np.array([[0, 257, 257 * 80]], np.uint16)).save('a.png', transparency=257)
    assert np.asarray(read_image('a.png'))[0, :, 0].tolist() == [0, 255, 80]


@pytest.mark.parametrize(
    ('values', 'kind', 'expected'),
    [
        ([819, 4095, 65535], np.uint16, [51, 255, 255]),
        ([-9999, 20, 100], np.float32, [0, 51, 255]),
        ([np.nan, -1, 4], np.float32, [0, 0, 255]),
    ],
)
def test_a_marker_value_does_not_set_the_scale(values, kind, expected):
    Image.fromarray(np.array([values], kind)).save('a.tif')
    assert np.asarray(read_image('a.tif'))[0, :, 0].tolist() == expected


def chunk(kind, data):
    return struct.pack('>I', len(data)) + kind + data + struct.pack('>I', zlib.crc32(kind + data))


def test_12_bit_grey_with_alpha_keeps_its_contrast():
    header = struct.pack('>IIBBBBB', 3, 1, 16, 4, 0, 0, 0)
    row = struct.pack('>B6H', 0, 819, 65535, 4000, 65535, 0, 0)
    chunks = chunk(b'IHDR', header) + chunk(b'IDAT', zlib.compress(row)) + chunk(b'IEND', b'')
    Path('a.png').write_bytes(b'\x89PNG\r\n\x1a\n' + chunks)
    assert np.asarray(read_image('a.png'))[0, :, 1].tolist() == [51, 249, 255]


def test_a_thin_strip_is_cropped_before_it_is_enlarged():
    Image.new('L', (1, 1_000_000), 7).save('strip.png')
    assert (HPMLoadEvaluationCrop((224, 224))(dict(img_path='strip.png'))['img'] == 7).all()


def png_that_claims(width, height):
    GREY.save('huge.png')
    data = bytearray(Path('huge.png').read_bytes())
    data[8:33] = chunk(b'IHDR', struct.pack('>II', width, height) + data[24:29])
    Path('huge.png').write_bytes(data)
    return 'huge.png'


@pytest.mark.parametrize('side', [16_000, 100_000])
def test_an_image_past_the_limit_is_refused_undecoded(side):
    with pytest.raises(UnreadableImageError, match='truncated'):  # a phone's largest is decoded
        read_image(png_that_claims(16_320, 12_240))
    with (
        mock.patch.object(ImageFile.ImageFile, 'load') as decode,
        pytest.raises(UnreadableImageError, match='more than 250 megapixels'),
    ):
        read_image(png_that_claims(side, side))
    decode.assert_not_called()


@pytest.mark.parametrize(
    ('make', 'cause'),
    [
        (os.mkfifo, 'no ordinary file'),
        (lambda path: os.symlink('gone', path), 'No such file'),
        (saved_as(COLOR, 'EPS'), 'no known format'),
    ],
)
def test_what_is_no_picture_is_neither_awaited_nor_run(make, cause):
    make('a.jpg')
    with pytest.raises(UnreadableImageError, match=cause):
        read_image('a.jpg')


def test_what_servers_and_phones_leave_in_a_folder():
    for name in ('a.jpg', '@eaDir/a.jpg/THUMB.jpg', '$RECYCLE.BIN/b.jpg', 'x.png/c.Png', 'd.HEIC'):
        Path('d', name).parent.mkdir(parents=True, exist_ok=True)
        Path('d', name).touch()
    with pytest.warns(DataWarning, match=r'1 \.heic files are not read'):
        assert list_images('d') == ['d/a.jpg', 'd/x.png/c.Png']

    scandir = os.scandir

    def refuse_one(path):
        if path == 'd/x.png':
            raise PermissionError(13, 'Permission denied', path)
        return scandir(path)

    Path('d/d.HEIC').unlink()
    with mock.patch('os.scandir', refuse_one), pytest.warns(DataWarning, match='is left out'):
        assert list_images('d') == ['d/a.jpg']


def test_odd_names_train_draw_and_are_reported_on_one_line(capfd):
    (folder := Path(ODD_NAMES[0])).mkdir()
    for name in ODD_NAMES:
        for suffix in ('png', 'bmp', 'tif'):
            COLOR.save(folder / f'{name}.{suffix}')
        (folder / f'{name}.jpg').touch()
    hpm('pretrain', folder, '--img-size=16', '--patch-size=8', '--epochs=4')
    [work_dir] = Path('work_dirs').iterdir()
    assert len((work_dir / 'skipped_files.txt').read_text().splitlines()) == 3
    [log] = work_dir.glob('*/*.log')
    assert 'Checkpoints will be saved to' in log.read_text('utf-8')
    hpm('visualize', work_dir, *folder.glob('*.[pb]*'), '--out', 'out')
    assert len(list(Path('out').iterdir())) == 6
    assert 'Traceback' not in ''.join(capfd.readouterr())


def spoil(root, split):
    """Cuts short the split's first image, whose header stays whole."""
    paths = [Path(path) for path in list_images(root) if split in os.path.relpath(path, root)]
    path = next(path for path in paths if 'annotations' not in path.parts)
    path.write_bytes(path.read_bytes()[:-40])
    return path


@pytest.mark.parametrize('task', BENCHMARKS)
def test_fine_tuning_skips_bad_files_in_both_splits(task, labelled, benchmark, capsys):
    root = Path(shutil.copytree(labelled[task], 'data'))
    bad = [spoil(root, split) for split in ('train', 'val')]
    longer = 'train_cfg.max_epochs' if task in ('classify', 'probe') else 'train_cfg.max_iters'
    config = benchmark(task, data_root='data', **{longer: 8})
    runner = hpm_mm.train(config, work_dir='run')
    assert len(runner.val_dataloader.dataset) == 4
    hpm_mm.train(config, work_dir='run', resume=True, cfg_options={longer: 12})
    output = capsys.readouterr().out
    assert [output.count(f'Skipped: {path} ') for path in bad] == [1, 1]
    assert output.count('skipped in all: 2') == 2


def test_two_ranks_score_the_readable_images_once_each(labelled, benchmark, finished_run, env):
    messy, clean = (Path(shutil.copytree(labelled['probe'], name)) for name in ('messy', 'clean'))
    for split in ('train', 'val'):
        (clean / spoil(messy, split).relative_to(messy)).unlink()
    config = benchmark('probe', data_root='messy', **{'train_cfg.max_epochs': 3})
    output = run(ROOT / 'tools/dist_train.sh', config, 2, '--work-dir=run', **env)
    assert output.count('Skipped: ') == 2
    expected = hpm_mm.evaluate(config, 'run', cfg_options=dict(data_root='clean'))
    assert metrics_of('run') == expected
    assert hpm_mm.knn(finished_run, messy) == hpm_mm.knn(finished_run, clean)


def test_the_front_door_skips_a_bad_label_map_and_refuses_a_mostly_bad_split(
    labelled, finished_run
):
    root = Path(shutil.copytree(labelled['segment'], 'data'))
    maps = [path for path in list_images(root) if 'annotations' in path and 'val' in path]
    Path(maps[0]).write_bytes(b'')
    work_dir = hpm_mm.finetune('segment', finished_run, root, epochs=1)
    assert maps[0] in (work_dir / 'skipped_files.txt').read_text()
    for path in maps[1:3]:
        Path(path).write_bytes(b'')
    with pytest.raises(UsageError, match='Most files in the val split'):
        hpm_mm.finetune('segment', finished_run, root, epochs=1)


def test_ranks_that_see_different_files_do_not_start(config_file):
    with (
        mock.patch('hpm_mm.engine.runner.all_gather_object', lambda size: [size, size - 1]),
        pytest.raises(UsageError, match='from 15 to 16 images'),
    ):
        hpm_mm.train(config_file, work_dir='run')
