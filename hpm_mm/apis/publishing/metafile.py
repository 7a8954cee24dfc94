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
    record, data = release.record, release.data_name
    results: dict[tuple[str, str | None], dict[str, float]] = {}
    for key, (task, name, scale) in ZOO_METRICS.items():
        if key in record['validation']:
            results.setdefault((task, data), {})[name] = round(scale * record['validation'][key], 4)
    if 'downstream' not in release.header:
        results['Masked Image Modeling (training losses)', data] = record['losses']
        results |= {('k-NN Classification', name): knn for name, knn in record['knn'].items()}
    return [
        dict(Task=task, Dataset=dataset, Metrics=metrics)
        for (task, dataset), metrics in results.items()
        if metrics
    ]
