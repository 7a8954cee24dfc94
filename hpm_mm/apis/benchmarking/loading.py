"""From a JPEG to a training crop, on one core, as in a loader's worker."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope
from PIL import Image

from hpm_mm.apis.benchmarking.pretraining import STOCK_MAE
from hpm_mm.apis.benchmarking.setting import Setting
from hpm_mm.apis.benchmarking.turns import Contender, EndTurn
from hpm_mm.datasets import Draw, HPMImageFolder, list_images
from hpm_mm.datasets.images import read_image
from hpm_mm.datasets.listing import DEMO_PHOTOS
from hpm_mm.engine.allocator import reusing_memory
from hpm_mm.models.backbone import as_sides

IMAGENET_SIZE, PHONE_SIZE = (500, 375), (4000, 3000)
NUM_MADE, JPEG_QUALITY = 8, 92
TILE_ZOOM = 2  # a phone's pixel holds less detail than one of a photo scaled down for the web
PIXELS_PER_TURN, MAX_IMAGES_PER_TURN = 200_000_000, 500


def loading_contenders(
    setting: Setting, folder: str | None, size: tuple[int, int]
) -> list[Contender]:
    """On the images in `folder`, or else on JPEGs of `size` made from the demo's photos."""
    folder = folder or _write_mosaics(Path(setting.folder, 'x'.join(map(str, size))), size)
    list_images(folder)  # refuses a folder without any
    count = min(PIXELS_PER_TURN // (size[0] * size[1]), MAX_IMAGES_PER_TURN)
    return [
        Contender("mmpretrain's pipeline", partial(_load_stock, setting, folder, count)),
        Contender('HPMImageFolder', partial(_load_ours, setting, folder, count)),
    ]


def _write_mosaics(folder: Path, size: tuple[int, int]) -> str:
    """Tiles, since one small photo enlarged that far would decode faster than a real one."""
    folder.mkdir()
    photos, rng = list(map(read_image, list_images(DEMO_PHOTOS))), random.Random(0)
    side = TILE_ZOOM * min(IMAGENET_SIZE) if size == PHONE_SIZE else max(size)
    tiles = [photo.resize((side, side), Image.Resampling.BICUBIC) for photo in photos]
    for number in range(NUM_MADE):
        mosaic = Image.new('RGB', size)
        for left in range(0, size[0], side):
            for top in range(0, size[1], side):
                mosaic.paste(rng.choice(tiles), (left, top))
        mosaic.save(folder / f'{number}.jpg', quality=JPEG_QUALITY)
    return str(folder)


def _load_stock(setting: Setting, folder: str, count: int, end_turn: EndTurn) -> None:
    init_default_scope('mmpretrain')
    steps, paths = Config.fromfile(STOCK_MAE).train_pipeline, list_images(folder)
    steps[1].scale = as_sides(setting.img_size)
    pipeline = Compose(steps)
    _load(lambda number: pipeline(dict(img_path=str(paths[number % len(paths)]))), count, end_turn)


def _load_ours(setting: Setting, folder: str, count: int, end_turn: EndTurn) -> None:
    dataset = HPMImageFolder(folder, as_sides(setting.img_size))
    with reusing_memory():
        _load(lambda number: dataset[Draw(number % len(dataset), seed=number)], count, end_turn)


def _load(load: Callable[[int], object], count: int, end_turn: EndTurn) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    number = 0
    while True:
        load(number)
        if (number := number + 1) % count == 0:
            end_turn(count)
