"""mmengine's `init_cfg=dict(type='Pretrained', ...)`, but safe, and never silent."""

import math
from dataclasses import dataclass
from typing import Any

from mmpretrain.models.utils import resize_pos_embed
from torch import Tensor

from hpm_mm.checkpoints import native
from hpm_mm.checkpoints.lineage import Lineage, lineage_from
from hpm_mm.checkpoints.reading import read_checkpoint
from hpm_mm.errors import UsageError

Grid = tuple[int, int]

INIT_KEYS = {'type', 'checkpoint', 'prefix', 'map_location'}


@dataclass
class Pretrained:
    """The part of a file that an `init_cfg` names."""

    weights: dict[str, Tensor]
    settings: native.Settings
    assumed: list[str]  # what the file does not record, of 'heads', 'normalization' and 'size'
    lineage: Lineage  # ends with this file
    unfinished: str | None  # the part whose warm start the file's run did not see through

    def weights_at(self, grid: Grid) -> dict[str, Tensor]:
        """With the file's position tables resized, never made anew: projects order them apart."""
        weights, saved = dict(self.weights), self._grid_as_read_by(grid)
        for key, table in self.weights.items():
            if key.endswith('pos_embed') and table.shape[1:2] == (1 + math.prod(saved),):
                weights[key] = resize_pos_embed(table.float(), saved, grid)
        return weights

    def resizing_to(self, grid: Grid) -> str:
        """A clause for the log."""
        saved = self._grid_as_read_by(grid)
        return (
            '' if saved == grid else ', positions resized from {}x{} to {}x{}'.format(*saved, *grid)
        )

    def _grid_as_read_by(self, grid: Grid) -> Grid:
        """The file's grid. Where it does not say, a model that its table fits knows best."""
        size, patch_size = (self.settings['backbone'][key] for key in ('img_size', 'patch_size'))
        saved = (size[0] // patch_size, size[1] // patch_size) if size else grid
        return grid if 'size' in self.assumed and math.prod(saved) == math.prod(grid) else saved


def read_pretrained(init_cfg: dict[str, Any], part: str = '') -> Pretrained:
    """`part` is the prefix to use if `init_cfg` gives none."""
    if not isinstance(init_cfg, dict) or init_cfg.get('type') != 'Pretrained':
        raise UsageError(f"init_cfg must be dict(type='Pretrained', ...), not {init_cfg!r}.")
    for key in init_cfg.keys() - INIT_KEYS:
        raise UsageError(f'init_cfg takes a checkpoint and a prefix, but no {key}.')
    source = init_cfg.get('checkpoint') or ''
    prefix = (init_cfg.get('prefix') or part).removesuffix('.')
    checkpoint = read_checkpoint(source, prefix)
    native.require_pretraining(checkpoint, source)

    everything = checkpoint['state_dict']
    weights = native.part_of(everything, prefix) if prefix else everything
    if not weights:
        parts = ', '.join(sorted({key.partition('.')[0] for key in everything}))
        raise UsageError(
            f'The checkpoint does not fit the model: every tensor is missing, as no name in '
            f"{source} has the prefix '{prefix}.'. Its names start with {parts}."
        )
    header = native.header_of(checkpoint)
    return Pretrained(
        weights,
        header['model'],
        header.get('assumed', []),
        lineage_from(checkpoint, source),
        header.get('warm_start', {}).get('new'),
    )
