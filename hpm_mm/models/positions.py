"""Position tables: (1, 1 + N, D) for N patches and width D, with the class token's row first."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hpm_mm.models.patches import Grid


def sincos_table(grid: Grid, width: int) -> Tensor:
    """MAE's 2-D sine-cosine table: the column's half first, and a class row of zeros.

    mmpretrain's builder has the halves the other way round and scrambles oblong grids.
    """
    frequencies = 10000 ** -(torch.arange(width // 4, dtype=torch.float64) / (width // 4))
    row, column = torch.cartesian_prod(torch.arange(grid[0]), torch.arange(grid[1])).T
    across, down = column[:, None] * frequencies, row[:, None] * frequencies
    table = torch.cat([across.sin(), across.cos(), down.sin(), down.cos()], dim=1)
    return F.pad(table, (0, 0, 1, 0)).float()[None]
