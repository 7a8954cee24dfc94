"""How each benchmark's recipe is scaled to a user's encoder and data."""

import math
import statistics
from typing import Any

import torch
from mmengine.config import Config

from hpm_mm.apis import fitting
from hpm_mm.apis.following import pipelines, set_where_present
from hpm_mm.datasets.images import Size
from hpm_mm.models.backbone import as_sides

WANTED_SAMPLES, MAX_EPOCHS = 20_000, 200
MAX_ENLARGEMENT = 2
NORM_GROUPS = 16
STRONG_TRANSFORMS = ('PhotoMetricDistortion', 'RandAugment', 'RandomErasing')
SHORT_RUN_OPTIONS = {
    'HPMLoadRandomCrop:crop_area': (0.5, 1.0),
    'RandomResize:ratio_range': (0.8, 1.25),
    'optim_wrapper.layer_decay': 0.9,
    'model.neck.standardize': True,
    'model.roi_head.bbox_head.norm_cfg': dict(type='GN', num_groups=NORM_GROUPS),
    'model.roi_head.mask_head.norm_cfg': dict(type='GN', num_groups=NORM_GROUPS),
}


class Task:
    configs: tuple[str, str]  # for ViT-B and below, and for ViT-L
    min_batch: int  # in total
    min_pass = 1  # images in one pass of one process

    def img_size(self, pretrained_size: Size, patch_size: int, dataset: Any) -> Size:
        return pretrained_size

    def epochs(self, cfg: Config, num_images: int) -> int:
        return cfg.train_cfg.max_epochs

    def fit_model(self, cfg: Config, width: int, datasets: list[Any]) -> None:
        """Size the heads for the encoder, and for the training and validation data."""
        raise NotImplementedError

    def shorten(self, cfg: Config) -> None:
        """Give up what pays only in a long run: in a short one, the model would hardly fit."""
        for steps in pipelines(cfg):
            steps[:] = [step for step in steps if step['type'] not in STRONG_TRANSFORMS]
        set_where_present(cfg, SHORT_RUN_OPTIONS)

    def short_run_rate(self, batch: int, width: int) -> float:
        return fitting.short_run_rate(batch, width)


class Classify(Task):
    configs = ('vit-base-p16_8xb48-coslr-100e_in1k', 'vit-large-p16_8xb64-coslr-50e_in1k')
    min_batch = 32

    def fit_model(self, cfg: Config, width: int, datasets: list[Any]) -> None:
        count = len(datasets[0].classes)
        cfg.model.head.num_classes = cfg.model.data_preprocessor.num_classes = count
        topk = (1, 5) if count > 5 else (1,)
        set_where_present(cfg, {'val_evaluator.topk': topk, 'test_evaluator.topk': topk})

    def shorten(self, cfg: Config) -> None:
        super().shorten(cfg)
        cfg.model.pop('train_cfg', None)  # mixup and CutMix


class LinearProbe(Classify):
    configs = (
        'vit-base-p16_8xb256-linear-coslr-100e_in1k',
        'vit-large-p16_8xb256-linear-coslr-100e_in1k',
    )
    min_pass = 2  # for BatchNorm

    def short_run_rate(self, batch: int, width: int) -> float:
        return 10 / width * min(math.sqrt(batch / 32), 2)


class Dense(Task):
    """What detection and segmentation share."""

    min_batch = 2
    min_epochs: int
    grid_side: int  # the recipe's, in patches

    def img_size(self, pretrained_size: Size, patch_size: int, dataset: Any) -> Size:
        """The recipe's grid, half of it on a CPU, and no more than twice the images' own size."""
        sides = list(map(self.scaled_side, dataset.some_sizes()))
        useful = math.ceil(MAX_ENLARGEMENT * statistics.median(sides or [0]) / patch_size)
        affordable = self.grid_side if torch.cuda.is_available() else self.grid_side // 2
        side = patch_size * max(min(useful, affordable), fitting.MIN_GRID_SIDE)
        return side, side

    def scaled_side(self, size: Size) -> int:
        """The side of an image that the recipe scales to the input size."""
        raise NotImplementedError

    def epochs(self, cfg: Config, num_images: int) -> int:
        return max(min(math.ceil(WANTED_SAMPLES / num_images), MAX_EPOCHS), self.min_epochs)

    def short_run_rate(self, batch: int, width: int) -> float:
        # Each image gives many targets, so that a small batch is no noisier than a classifier's.
        return fitting.short_run_rate(Classify.min_batch, width)


class Detect(Dense):
    configs = (
        'mask-rcnn_vit-base-p16_8xb2-lsj-1x_coco',
        'mask-rcnn_vit-large-p16_8xb2-lsj-1x_coco',
    )
    min_epochs, grid_side = 12, 64

    def scaled_side(self, size: Size) -> int:
        return max(size)

    def fit_model(self, cfg: Config, width: int, datasets: list[Any]) -> None:
        model, channels = cfg.model, cfg.model.neck.out_channels
        channels = min(NORM_GROUPS * max(width // 3 // NORM_GROUPS, 2), channels)
        heads = model.roi_head
        model.neck.out_channels = channels
        model.rpn_head.update(in_channels=channels, feat_channels=channels)
        for head in (heads.bbox_head, heads.mask_head):
            head.update(in_channels=channels, conv_out_channels=channels)
            head.num_classes = len(datasets[0].classes)
        heads.bbox_head.fc_out_channels = 4 * channels
        heads.bbox_roi_extractor.out_channels = heads.mask_roi_extractor.out_channels = channels

        # As in ViTDet, a window is no larger than what the encoder saw in pre-training.
        backbone = model.backbone
        pretrained_side = max(as_sides(backbone.pretrain_size)) // backbone.patch_size
        backbone.window_size = min(pretrained_side, backbone.window_size or pretrained_side)

        # On a small grid, the recipe's number of regions would take most of the time.
        grid_side = max(as_sides(backbone.img_size)) / backbone.patch_size
        share = min(max(grid_side / self.grid_side, 1 / 8), 1)
        model.train_cfg.rcnn.sampler.num = round(share * model.train_cfg.rcnn.sampler.num)
        for proposals in (model.train_cfg.rpn_proposal, model.test_cfg.rpn):
            proposals.max_per_img = round(share * proposals.max_per_img)

        num_masks = sum(dataset.num_masks for dataset in datasets)
        if missing := sum(dataset.num_objects for dataset in datasets) - num_masks:
            if num_masks:
                print(f'{missing} objects have no mask, so the detector learns boxes alone.')
            model.type = 'FasterRCNN'
            del heads['mask_head'], heads['mask_roi_extractor']
            boxes_alone = {'val_evaluator.metric': 'bbox', 'test_evaluator.metric': 'bbox'}
            set_where_present(cfg, boxes_alone | {'LoadAnnotations:with_mask': False})


class Segment(Dense):
    configs = (
        'upernet_vit-base-p16_8xb2-160k_ade20k-512x512',
        'upernet_vit-large-p16_8xb2-160k_ade20k-512x512',
    )
    min_pass = 2  # for BatchNorm
    min_epochs, grid_side = 64, 32

    def scaled_side(self, size: Size) -> int:
        return min(size)

    def fit_model(self, cfg: Config, width: int, datasets: list[Any]) -> None:
        auxiliary = cfg.model.auxiliary_head
        cfg.model.decode_head.num_classes = auxiliary.num_classes = len(datasets[0].classes)
        auxiliary.channels = min(width, auxiliary.channels)

    def short_run_rate(self, batch: int, width: int) -> float:
        return 2 * super().short_run_rate(batch, width)  # BatchNorm throughout the head allows it


TASKS = {'classify': Classify(), 'probe': LinearProbe(), 'detect': Detect(), 'segment': Segment()}
