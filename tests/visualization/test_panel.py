import numpy as np
import torch

from hpm_mm.models.inspection import inspect_images
from hpm_mm.visualization import Sample, draw_panel, panel
from tests.builders import PLAIN_MAE, tiny_model


def test_columns_run_input_difficulty_mask_reconstruction():
    sample = Sample(
        image=torch.tensor([10, 200, 30], dtype=torch.uint8).view(3, 1, 1).expand(3, 8, 24),
        difficulty=torch.tensor([[5.0, 0.0, -5.0]]),
        masked=torch.tensor([[True, True, False]]),
        hard=torch.tensor([[True, False, False]]),
        reconstruction=torch.full((3, 8, 24), 77, dtype=torch.uint8),
    )
    row = np.asarray(draw_panel([sample]))[panel.CAPTION_HEIGHT + 40]
    tiles = [
        [
            tuple(row[panel.GAP + tile * (240 + panel.GAP) + 40 + 80 * patch].tolist())
            for patch in range(3)
        ]
        for tile in range(4)
    ]
    assert tiles[0] == [(10, 200, 30)] * 3
    assert sum(tiles[1][0]) > sum(tiles[1][1]) > sum(tiles[1][2])
    assert tiles[2] == [panel.HARD_COLOR, panel.RANDOM_COLOR, (10, 200, 30)]
    assert tiles[3] == [(77, 77, 77)] * 3


def test_a_norm_pix_reconstruction_looks_like_the_image_and_says_why():
    model = tiny_model(
        head=dict(norm_pix=True), data_preprocessor=dict(mean=[120, 110, 100], std=[50, 60, 70])
    )
    # Every patch is the same pattern at its own brightness, so a bias alone is a perfect decoder.
    pattern = torch.randint(40, (3, 8, 8)) + torch.tensor([150, 60, 0]).view(3, 1, 1)
    gain = torch.randint(2, (4, 4)).repeat_interleave(8, 0).repeat_interleave(8, 1)
    pixels = (pattern.repeat(1, 4, 4) + gain * torch.tensor([50, 60, 70]).view(3, 1, 1)).byte()
    target = model.data_preprocessor.normalize(pattern[None])[0].permute(1, 2, 0).flatten()
    torch.nn.init.zeros_(model.neck.reconstructor.output.weight)
    model.neck.reconstructor.output.bias.data = (target - target.mean()) / target.std()

    (sample,) = inspect_images(model, pixels[None])
    assert sample.reconstruction.equal(pixels)
    assert 'true patch mean and variance' in panel.captions(sample)[-1][1]


def test_hard_patches_are_the_brightest_of_the_map():
    (sample,) = inspect_images(tiny_model(), torch.randint(256, (1, 3, 32, 32)).byte())
    assert (sample.masked.sum(), sample.hard.sum()) == (12, 6)
    assert sample.masked[sample.hard].all()
    assert sample.difficulty[sample.hard].min() > sample.difficulty[~sample.hard].max()


def test_plain_mae_shows_no_difficulty():
    (sample,) = inspect_images(tiny_model(**PLAIN_MAE), torch.zeros(1, 3, 32, 32).byte())
    assert not sample.hard.any()
    assert panel.captions(sample)[1] == ('Difficulty', 'no loss predictor')
    tile = np.asarray(draw_panel([sample]))[panel.CAPTION_HEIGHT + 5, 300]
    assert tuple(tile) == panel.BLANK_COLOR
