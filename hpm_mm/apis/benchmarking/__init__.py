"""`hpm benchmark`: each of our paths beside its peer, in one run and at equal precision."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import torch

from hpm_mm.apis.benchmarking.arithmetic import multiply_matrices
from hpm_mm.apis.benchmarking.detection import detection_contenders
from hpm_mm.apis.benchmarking.loading import IMAGENET_SIZE, PHONE_SIZE, loading_contenders
from hpm_mm.apis.benchmarking.pretraining import hpm_contenders, mae_contenders
from hpm_mm.apis.benchmarking.setting import Setting
from hpm_mm.apis.benchmarking.turns import Contender, race
from hpm_mm.engine.precision import resolve_precision
from hpm_mm.errors import UsageError, require_count
from hpm_mm.models.backbone import as_sides
from hpm_mm.models.patches import patch_grid

WORKS = {
    'hpm': 'HPM step',
    'mae': 'MAE step',
    'loading': 'Loading ImageNet-sized JPEGs, on one core',
    'loading-large': 'Loading 12-megapixel JPEGs, on one core',
    'detection': 'Detection backbone, forward and backward',
}
BATCH, DETECTION_BATCH = dict(cpu=16, cuda=128), dict(cpu=1, cuda=2)
IMG_SIZE, DETECTION_SIZE = 224, 1024
GPU_STEPS_PER_TURN = 5
CPU_TURN_WORK = 2**28  # of patches times squared width: under a second, and at least a step
ROW = '  {:<24}{:>10}{:>22}{:>14}{:>14}'


def benchmark(
    works: Sequence[str] = (),
    *,
    model: str = 'base',
    img_size: int | None = None,
    batch_size: int | None = None,
    precision: str = 'auto',
    compile_blocks: bool | None = None,
    rounds: int = 7,
    images: str | None = None,
    large_images: str | None = None,
) -> dict[str, list[Contender]]:
    """Print and return the figures for each of `works`, or for all. The peer comes first."""
    for work in set(works) - WORKS.keys():
        raise UsageError(f'There is no benchmark {work}. There are: {", ".join(WORKS)}.')
    require_count('--rounds', rounds)
    require_count('--batch-size', 1 if batch_size is None else batch_size)
    device = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
    with TemporaryDirectory() as folder:
        common = Setting(
            device=device,
            precision=resolve_precision(precision, device),
            model=model,
            img_size=IMG_SIZE if img_size is None else img_size,
            batch_size=batch_size or BATCH[device.type],
            steps_per_turn=1,
            compile_blocks=device.type == 'cuda' if compile_blocks is None else compile_blocks,
            folder=folder,
        )
        patch_grid(as_sides(common.img_size), common.patch_size)
        detection = dataclasses.replace(
            common,
            img_size=img_size or DETECTION_SIZE,
            batch_size=batch_size or DETECTION_BATCH[device.type],
        )
        lineups: dict[str, Callable[[Setting], list[Contender]]] = {
            'hpm': hpm_contenders,
            'mae': mae_contenders,
            'loading': partial(loading_contenders, folder=images, size=IMAGENET_SIZE),
            'loading-large': partial(loading_contenders, folder=large_images, size=PHONE_SIZE),
            'detection': detection_contenders,
        }
        print(_describe(common), flush=True)
        planned = {}  # first, so that a mistake costs no waiting
        for work in works or WORKS:
            setting = _with_turn_length(detection if work == 'detection' else common)
            planned[work] = setting, lineups[work](setting)
        return {work: _run(work, *plan, rounds) for work, plan in planned.items()}


def _with_turn_length(setting: Setting) -> Setting:
    step_work = setting.batch_size * setting.num_patches * setting.arch['embed_dims'] ** 2
    steps = GPU_STEPS_PER_TURN if setting.device.type == 'cuda' else CPU_TURN_WORK // step_work
    return dataclasses.replace(setting, steps_per_turn=min(max(steps, 1), 20))


def _describe(setting: Setting) -> str:
    on_gpu, threads = setting.device.type == 'cuda', torch.get_num_threads()
    device = torch.cuda.get_device_name() if on_gpu else f'{threads} of {os.cpu_count()} CPUs'
    blocks = 'compiled' if setting.compile_blocks else 'eager'
    return (
        f'{device}, PyTorch {torch.__version__}, {setting.precision}. ViT-{setting.model}; our '
        f'pre-training blocks are {blocks}, and all else is eager.'
    )


def _run(work: str, setting: Setting, contenders: list[Contender], rounds: int) -> list[Contender]:
    peer, products = contenders[0], Contender('Products', partial(multiply_matrices, setting))
    batch = f', batch {setting.batch_size}' if peer.multiply_adds else ''
    print(f'\n{WORKS[work]}: {setting.img_size} px{batch}', flush=True)
    race([*contenders, products] if peer.multiply_adds else contenders, rounds)

    print(ROW.format('', 'Images/s', 'Ratio (range)', 'Peak memory', 'Matrix rate'))
    for each in contenders:
        ratios = _by_round(each, peer)
        ratio = f'{median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})'
        speed, memory = f'{median(each.rates):.2f}', f'{each.peak_bytes / 1e9:.2f} GB'
        share = each.multiply_adds and median(_by_round(each, products)) * each.multiply_adds
        cells = '' if each is peer else ratio, memory, f'{share:.0%}' if share else ''
        print(ROW.format(each.name, speed, *cells).rstrip(), flush=True)
    if products.rates:
        print(f'  A large matrix product: {2 * median(products.rates) / 1e12:.2f} TFLOP/s')
    return contenders


def _by_round(first: Contender, second: Contender) -> list[float]:
    return [one / other for one, other in zip(first.rates, second.rates, strict=True)]
