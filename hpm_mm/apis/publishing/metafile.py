"""A release's entry in a model index."""

import yaml

from hpm_mm.apis.publishing.release import Release

# Our metrics under the task, the name and the scale that OpenMMLab's metafiles give them.
ZOO_METRICS = {
    'accuracy/top1': ('Image Classification', 'Top 1 Accuracy', 1),
    'accuracy/top5': ('Image Classification', 'Top 5 Accuracy', 1),
    'coco/bbox_mAP': ('Object Detection', 'box AP', 100),
    'coco/segm_mAP': ('Instance Segmentation', 'mask AP', 100),
    'mIoU': ('Semantic Segmentation', 'mIoU', 1),
    'aAcc': ('Semantic Segmentation', 'aAcc', 1),
}


def metafile_text(release: Release, weights: str) -> str:
    metadata = {
        'Parameters': release.num_parameters,
        'Epochs': release.epochs,
        'Iterations': None if release.epochs else release.checkpoint['meta'].get('iter'),
        'Batch Size': release.total_batch,
        'Training Data': release.data_name,
        'Started From': [ancestor['name'] for ancestor in release.header['lineage']],
    }
    model = {
        'Name': release.name,
        'Metadata': {key: value for key, value in metadata.items() if value},
        'Results': _results(release) or None,
        'Weights': weights,
        'Config': f'{release.name}.py',
        'README': 'README.md',
    }
    return yaml.safe_dump({'Models': [model]}, sort_keys=False, allow_unicode=True)


def _results(release: Release) -> list[dict[str, object]]:
    by_task: dict[str, dict[str, float]] = {}
    data = release.data_name
    if 'downstream' in release.header:
        for key, (task, name, scale) in ZOO_METRICS.items():
            if key in release.results:
                by_task.setdefault(task, {})[name] = round(scale * release.results[key], 4)
    else:
        by_task['Masked Image Modeling (training losses)'] = release.losses
        by_task['Evaluation of the features'] = release.results
    return [
        # `hpm knn` does not record its data in `metrics.json`.
        dict(Task=task, Dataset='not recorded' if 'features' in task else data, Metrics=metrics)
        for task, metrics in by_task.items()
        if metrics
    ]
