"""Our entries in mmpretrain's model zoo."""

from pathlib import Path

import mmpretrain
import numpy as np
import pytest
import torch

import hpm_mm
from hpm_mm import UsageError, load_model
from hpm_mm.apis import list_configs, load_config
from hpm_mm.checkpoints import zoo
from hpm_mm.checkpoints.config_literals import saved_config
from hpm_mm.datasets.images import evaluation_crop, read_image
from tests.builders import BASE_CONFIG, error_of


def test_the_index_lists_every_config_with_no_weights_and_only_the_papers_figures():
    entries = [zoo.entries()[name] for name in mmpretrain.list_models('*hpm*')]
    assert {Path(entry.config) for entry in entries} == set(list_configs().values())
    for entry in entries:
        assert entry.weights is None
        assert set(entry.data.get('Downstream', [])) <= zoo.entries().keys()
        for result in entry.results or []:
            assert all(name.endswith('(paper)') for name in result.metrics or {})
        cfg, stated = load_config(entry.config, with_imports=False), entry.metadata.data
        assert stated['Batch Size'] == 8 * cfg.train_dataloader.batch_size
        assert stated.get('Epochs') == cfg.train_cfg.get('max_epochs')
        assert stated.get('Iterations') == cfg.train_cfg.get('max_iters')
        assert saved_config(dict(meta=dict(cfg=cfg.pretty_text))) == cfg.to_dict()


@pytest.mark.parametrize(
    ('pattern', 'kind'),
    [
        (BASE_CONFIG, 'HPM'),
        ('vit-base-p16_hpm-800e', 'ImageClassifier'),
        ('mask-rcnn_vit-base-p16_hpm', 'MaskRCNN'),
        ('upernet_vit-base-p16_hpm-800e', 'EncoderDecoder'),
    ],
)
def test_get_model_builds_each_kind(pattern, kind):
    [name] = mmpretrain.list_models(pattern)
    model = mmpretrain.get_model(name, backbone=dict(arch='tiny'))
    assert (type(model).__name__, model.backbone.embed_dims) == (kind, 192)


def test_an_entry_without_weights_says_so(capsys, photos):
    with pytest.raises(UsageError, match='has no released weights'):
        load_model(BASE_CONFIG)
    assert 'no released weights' in error_of(capsys, 'pretrain', photos, '--init', BASE_CONFIG)
    with pytest.raises(UsageError, match=f'Did you mean {BASE_CONFIG}'):
        load_model(BASE_CONFIG.replace('amp-', ''))


def test_the_feature_extractor_gives_the_models_features(finished_run, photos):
    hpm_mm.publish(finished_run, 'out', name='mine')
    hpm_mm.register_release('out')
    model, paths = load_model(finished_run), [str(photos / '1.png'), str(photos / '3.png')]
    crops = [evaluation_crop(read_image(path), (32, 32)) for path in paths]
    pixels = torch.stack([torch.tensor(np.array(crop)).permute(2, 0, 1) for crop in crops])
    expected = model.extract_feat(model.data_preprocessor.normalize(pixels))[-1]
    features = mmpretrain.FeatureExtractor('mine')(paths, batch_size=2)
    torch.testing.assert_close(torch.stack([tokens for [tokens] in features]), expected)

    shrunk = dict(arch='tiny', img_size=64)
    extractor = mmpretrain.FeatureExtractor(BASE_CONFIG, pretrained=False, backbone=shrunk)
    assert extractor(paths[0])[0][0].shape == (17, 192)
