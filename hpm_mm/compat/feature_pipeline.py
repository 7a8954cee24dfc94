"""mmpretrain 1.2's `FeatureExtractor` fails on a self-supervised config, which has no test data.

It takes its pipeline from `test_dataloader`, and a runner accepts that only with an evaluator.
This can go when it has another way to find one.
"""

from collections.abc import Callable
from typing import Any

from mmpretrain import FeatureExtractor


def supply_feature_pipeline(model_type: type, pipeline_of: Callable[[Any], Any]) -> None:
    stock = FeatureExtractor._init_pipeline

    def init_pipeline(self: FeatureExtractor, cfg: Any) -> Any:
        if isinstance(self.model, model_type) and not cfg.get('test_dataloader'):
            return pipeline_of(self.model)
        return stock(self, cfg)

    FeatureExtractor._init_pipeline = init_pipeline
