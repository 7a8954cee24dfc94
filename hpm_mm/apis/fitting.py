"""Batch, rate and warm-up for a user's data and device."""

import math
import os

MIN_GRID_SIDE = 8
MIN_BATCH, MAX_CPU_BATCH, MAX_BATCH_PER_GPU = 8, 64, 256
WANTED_STEPS = 10_000
PAPER_RATE_PER_IMAGE = 1.5e-4 / 256
SMALL_BATCH_RATE_TIMES_WIDTH = 1e-3 * 192
WARMUP_SHARE, MAX_WARMUP_EPOCHS = 0.2, 40
MAX_WORKERS = 10
MIN_WATCHED, MAX_WATCHED, SAMPLES_PER_WATCHED = 16, 256, 1000
HELD_OUT_SHARE, MAX_HELD_OUT_SHARE = 0.02, 0.05
MIN_KNN_IMAGES, MAX_KNN_IMAGES, SAMPLES_PER_KNN_IMAGE = 500, 50_000, 100
# By the widest encoder that gets them.
DECODERS = {
    192: dict(embed_dims=128, num_layers=4, num_heads=4),
    384: dict(embed_dims=256, num_layers=4, num_heads=8),
    math.inf: dict(embed_dims=512, num_layers=8, num_heads=16),
}


def choose_decoders(width: int) -> dict[str, int]:
    return next(shape for widest, shape in DECODERS.items() if width <= widest)


def choose_patch_size(short_side: int) -> int:
    """16, or the largest power of two that still gives a grid of 8 x 8."""
    return next((size for size in (16, 8, 4) if short_side >= MIN_GRID_SIDE * size), 2)


def choose_batch(
    num_samples: int,
    num_processes: int,
    on_gpu: bool,
    smallest: int = MIN_BATCH,
    largest: float = math.inf,
) -> int:
    """The largest total batch that leaves enough steps for `num_samples` crops in all."""
    limit = MAX_BATCH_PER_GPU * num_processes if on_gpu else MAX_CPU_BATCH
    batch = 2 ** int(math.log2(max(num_samples / WANTED_STEPS, smallest)))
    return num_processes * math.ceil(min(batch, limit, largest) / num_processes)


def choose_rate(batch: int, width: int) -> float:
    """The paper's rate, but no lower than a short run with a small batch needs to learn at all."""
    return float(f'{max(PAPER_RATE_PER_IMAGE * batch, short_run_rate(batch, width)):.2g}')


def short_run_rate(batch: int, width: int) -> float:
    """For AdamW."""
    return SMALL_BATCH_RATE_TIMES_WIDTH / max(width, 96) * min(math.sqrt(batch / 16), 1)


def choose_warmup(epochs: int) -> float:
    return round(min(WARMUP_SHARE * epochs, MAX_WARMUP_EPOCHS), 2)


def choose_watched(num_samples: int) -> int:
    """How many images to score, so that a look costs about a thousandth of a process's run."""
    return min(max(num_samples // SAMPLES_PER_WATCHED, MIN_WATCHED), MAX_WATCHED)


def choose_held_out(num_images: int, num_watched: int) -> int:
    """None of a folder so small that training would miss them."""
    if MAX_HELD_OUT_SHARE * num_images < MIN_WATCHED:
        return 0
    return min(num_watched, max(int(HELD_OUT_SHARE * num_images), MIN_WATCHED))


def choose_knn_images(num_samples: int) -> int:
    return min(max(num_samples // SAMPLES_PER_KNN_IMAGE, MIN_KNN_IMAGES), MAX_KNN_IMAGES)


def choose_workers(num_processes: int, on_gpu: bool) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count()
    share = (cores or 1) // num_processes
    # Without a GPU, workers take their cores from the model.
    return min(max(share - 1, 1) if on_gpu else share // 8, MAX_WORKERS)


def split_batch(batch: int, largest: int) -> tuple[int, int]:
    """(batch size, accumulation): the fewest equal parts of `batch` no larger than `largest`."""
    size = max(size for size in range(1, min(batch, max(largest, 1)) + 1) if batch % size == 0)
    return size, batch // size
