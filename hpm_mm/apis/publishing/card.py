"""A release's model card, in Markdown."""

import re
import shlex

from hpm_mm.apis.publishing.release import Release
from hpm_mm.errors import some_of

KINDS = {
    'ImageClassifier': 'An image classifier',
    'MaskRCNN': 'A Mask R-CNN detector',
    'FasterRCNN': 'A Faster R-CNN detector',
    'EncoderDecoder': 'An UperNet segmenter',
}
INFERENCE = {
    'mmpretrain': (
        'from mmpretrain import ImageClassificationInferencer\n\n'
        "ImageClassificationInferencer({config!r}, {weights!r})('a.jpg')"
    ),
    'mmdet': (
        'from mmdet.apis import inference_detector, init_detector\n\n'
        "detector = init_detector({config!r}, {weights!r}, palette='random', device='cpu')\n"
        "inference_detector(detector, 'a.jpg').pred_instances"
    ),
    'mmseg': (
        'from mmseg.apis import inference_model, init_model\n\n'
        "segmenter = init_model({config!r}, {weights!r}, device='cpu')\n"
        "inference_model(segmenter, 'a.jpg').pred_sem_seg.data"
    ),
}
MAX_CLASSES_SHOWN = 20


def model_card(release: Release, location: str, sha256: str) -> str:
    """`location` is the weights' URL, or their file name."""
    sections = {
        'Data': _data(release),
        'Recipe': _recipe(release),
        'Metrics': _metrics(release),
        'Loading': _loading(release, location, sha256),
        'Starting weights and licence': _ancestry(release) + _terms_of_target(release),
    }
    body = (f'## {title}\n\n{text}' for title, text in sections.items())
    return '\n\n'.join([f'# {release.name}', _summary(release), *body]) + '\n'


def _text(value: object) -> str:
    """A user's words as a code span, in which no markup takes effect."""
    words = ' '.join(str(value).split())
    fence = '`' * (1 + max(map(len, re.findall('`+', words)), default=0))
    return f'{fence} {words} {fence}' if '`' in words else f'`{words}`'


def _table(head: tuple[str, str], rows: dict[str, object]) -> str:
    cells = [head, ('---', '---'), *((key, value) for key, value in rows.items() if value)]
    return '\n'.join(
        '| ' + ' | '.join(str(cell).replace('|', r'\|') for cell in row) + ' |' for row in cells
    )


def _summary(release: Release) -> str:
    settings = release.header['model']
    if kind := release.header.get('downstream'):
        what = f'{KINDS.get(kind, "A model")}, fine-tuned with hpm_mm'
    else:
        whose = "The teacher's" if release.record['is_teacher'] else 'An'
        what = f'{whose} encoder ' + ('with its decoders' if 'neck' in settings else 'alone')
        what += ', for Hard Patches Mining (Wang et al., CVPR 2023) in hpm_mm'
    backbone, normalization = settings['backbone'], settings['data_preprocessor']
    arch, size = backbone.get('arch', {}), backbone.get('img_size', ())
    assumed = ' and '.join(
        name for name in release.header.get('assumed', []) if name in ('heads', 'normalization')
    )
    return (
        f'{what}. The ViT has width {arch.get("embed_dims")}, {arch.get("num_layers")} blocks and '
        f'{arch.get("num_heads")} heads, and takes {"x".join(map(str, size))} pixels in patches of '
        f'{backbone.get("patch_size")}. The file holds {release.num_parameters:,} values.\n\n'
        f'Input is {normalization.get("order", "RGB")} from 0 to 255, less the mean '
        f'{_text(normalization["mean"])}, divided by {_text(normalization["std"])}.'
        + (f' The source file did not record its {assumed}: we assumed that.' if assumed else '')
    )


def _data(release: Release) -> str:
    if not release.data_name:
        return 'The source file does not record it.'
    count = release.header.get('num_images')
    text = f'{f"{count:,} images" if count else "Images"} in the folder {_text(release.data_name)}.'
    if classes := release.checkpoint['meta'].get('dataset_meta', {}).get('classes'):
        names = some_of(list(map(_text, classes)), MAX_CLASSES_SHOWN)
        text += f'\n\n{len(classes)} classes: {names}'
    return text


def _recipe(release: Release) -> str:
    config = _text(f'{release.name}.py')
    if not release.setting('train_cfg'):
        return f'The source file does not record it. {config} describes the model alone.'
    setting, steps = release.setting, release.checkpoint['meta'].get('iter')
    rate = setting('optim_wrapper.optimizer.lr')
    if setting('auto_scale_lr.enable'):
        rate = f'{rate} for each {setting("auto_scale_lr.base_batch_size")} images'
    settings = release.header['model']
    method = {**settings.get('masking', {}), **settings.get('head', {})}
    target = release.header.get('target')
    length = setting('train_cfg.max_iters') or f'{setting("train_cfg.max_epochs")} epochs'
    rows = {
        'Epochs': release.epochs and f'{release.epochs} of {setting("train_cfg.max_epochs")}',
        'Steps': not release.epochs and f'{steps} of {length}',
        'Total batch': release.total_batch,
        'Optimiser': _text(setting('optim_wrapper.optimizer.type')),
        'Peak rate': rate,
        'Weight decay': setting('optim_wrapper.optimizer.weight_decay'),
        'Layer decay': setting('optim_wrapper.layer_decay'),
        'Target': target
        and _text(target.get('checkpoint') or target.get('model') or target['kind']),
        'Method': ', '.join(_text(f'{key}={value}') for key, value in method.items()),
        'Departure from the paper': release.header.get('is_fast')
        and 'The fast recipe, with a shallower loss predictor',
        'First steps, with random masks': setting('model.warm_start.steps'),
    }
    log = f', and {_text(f"{release.name}.log")} the progress' if release.log else ''
    return f'{_table(("Setting", "Value"), rows)}\n\n{config} has the other settings{log}.'


def _metrics(release: Release) -> str:
    def table(head: str, values: dict[str, float]) -> str:
        rows: dict[str, object] = {_text(key): f'{value:.4g}' for key, value in values.items()}
        return _table((head, 'Value'), rows)

    record = release.record
    parts = [table(f'k-NN on {_text(data)}', scores) for data, scores in record['knn'].items()]
    if record['validation']:
        parts.append(table('On the validation split', record['validation']))
    parts = parts or ['These weights were not scored.']
    if record['losses'] and 'downstream' not in release.header:
        parts.append(table('Last logged training loss', record['losses']))
    return '\n\n'.join(parts)


def _loading(release: Release, location: str, sha256: str) -> str:
    config, file_name = f'{release.name}.py', location.rpartition('/')[2]
    quoted = shlex.quote(location)
    if 'downstream' in release.header:
        code = INFERENCE.get(release.setting('default_scope'), '')
        code = code.format(config=config, weights=file_name)
        commands = [f'hpm test {config} {quoted} --cfg-options data_root=DATA']
    else:
        code = f'\nmodel = hpm_mm.load_model({location!r})'
        commands = [
            f'hpm finetune detect {quoted} DATA   # or classify, probe, segment',
            f'hpm pretrain IMAGES --init {quoted}',
        ]
        if 'neck' in release.header['model']:
            commands.append(f'hpm visualize {quoted} a.jpg --out panels')
    shell = '\n'.join(commands)
    return (
        f'In this folder:\n\n```python\nimport hpm_mm\n{code}\n```\n\n```bash\n{shell}\n```\n\n'
        f"After `hpm_mm.register_release(FOLDER)`, or with FOLDER in `HPM_ZOO`, the model's name "
        f'stands for its weights. Their SHA-256 is `{sha256}`.'
    )


def _terms_of_target(release: Release) -> str:
    if name := release.header.get('target', {}).get('model'):
        return f' It learned the features of {_text(name)}, whose terms may apply too.'
    return ''


def _ancestry(release: Release) -> str:
    if not (lineage := release.header['lineage']):
        return 'Trained from random weights. The terms of its data may apply.'
    names = '\n'.join(f'1. {_text(ancestor["name"])}' for ancestor in lineage)
    text = (
        f'These weights descend from, oldest first:\n\n{names}\n\n'
        f'The terms of those weights, and of the data, may apply to these.'
    )
    if mae := next((ancestor['name'] for ancestor in lineage if ancestor['is_mae']), None):
        text += (
            f" {_text(mae)} appears to be, or to come from, Facebook's MAE, whose weights were "
            f'published for **non-commercial** use only.'
        )
    return text
