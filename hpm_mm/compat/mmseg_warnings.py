"""mmseg 1.2 warns at the start of every run about its own defaults and its own deprecated calls.

Its reference configs raise the same. This can go when they no longer do.
"""

import logging
import warnings

STARTS = (
    '``build_loss`` would be deprecated',
    'Default ``avg_non_ignore`` is False',
    'For binary segmentation, we suggest',
)


def silence_mmseg_warnings() -> None:
    for start in STARTS:
        warnings.filterwarnings('ignore', message=start, module='mmseg')


def silence_metric_prefix_warning(logger: logging.Logger) -> None:
    message = 'The prefix is not set in metric class IoUMetric.'
    logger.addFilter(lambda record: record.msg != message)
