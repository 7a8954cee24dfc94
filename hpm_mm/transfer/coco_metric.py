"""mmdet's `CocoMetric`, on the labels that the dataset read."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from mmdet.evaluation import CocoMetric
from mmengine import fileio
from mmengine.logging import print_log
from mmengine.registry import METRICS

MAP_NAMES = ('mAP', 'mAP_50', 'mAP_75', 'mAP_s', 'mAP_m', 'mAP_l')


@METRICS.register_module()
class HPMCocoMetric(CocoMetric):
    """Needs no `ann_file`, so it scores against the very labels that `HPMCocoFolder` tidied."""

    def gt_to_coco_json(self, gt_dicts: Sequence[dict[str, Any]], outfile_prefix: str) -> str:
        path = super().gt_to_coco_json(gt_dicts, outfile_prefix)
        coco = fileio.load(path)
        # COCO sorts objects into small, medium and large by their masks' areas, not their boxes'.
        instances = (instance for image in gt_dicts for instance in image['anns'])
        for annotation, instance in zip(coco['annotations'], instances, strict=True):
            annotation['area'] = instance['area']
        fileio.dump(coco, path)
        return path

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        if not self.format_only and not any(len(found['labels']) for _, found in results):
            # The parent would report no metric at all.
            names = self.metric_items or MAP_NAMES
            return {f'{metric}_{name}': 0.0 for metric in self.metrics for name in names}
        with redirect_stdout(io.StringIO()) as report:  # pycocotools prints
            metrics = super().compute_metrics(results)
        print_log(report.getvalue(), 'current')
        return metrics
