"""Weights arrive in every downstream backbone, or the run stops."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from mmengine.logging import MMLogger

from hpm_mm import UsageError, load_model
from hpm_mm.transfer import HPMDetectionViT, HPMSegmentationViT, HPMTransferViT
from tests.builders import AUTHORS_FILE, assert_identical, read_raw
from tests.transfer.encoders import DEEP_ARCH, loaded, save_encoder

KINDS = [HPMTransferViT, HPMDetectionViT, HPMSegmentationViT]


@pytest.fixture(autouse=True)
def model(seeded_in_empty_folder):
    return save_encoder('encoder.pth')


def block_outputs(encoder, images, with_class_token=True):
    """What the pre-training encoder's own blocks give, before its final norm."""
    outputs = []
    for layer in encoder.layers:
        layer.register_forward_hook(lambda _, __, output: outputs.append(output))
    if not with_class_token:
        encoder.layers[0].register_forward_pre_hook(lambda _, inputs: inputs[0][:, 1:])
    encoder(images)
    return outputs


def as_tokens(feature_map):
    return feature_map.flatten(2).mT


@pytest.mark.parametrize('size', [(32, 32), (48, 64)])
def test_the_classifiers_compute_the_encoders_features(model, size):
    images = torch.randn(2, 3, *size)
    [probed] = loaded(HPMTransferViT, img_size=size, frozen=True)(images)
    torch.testing.assert_close(probed, model.extract_feat(images)[-1][:, 0])
    assert not probed.requires_grad

    pooling = loaded(HPMTransferViT, img_size=size, out_type='avg_featmap', final_norm=False)
    mean = block_outputs(model.backbone, images)[-1][:, 1:].mean(dim=1)
    torch.testing.assert_close(pooling(images)[0], F.layer_norm(mean, [32], eps=1e-6))


@pytest.mark.parametrize('size', [(32, 32), (48, 64)])
def test_the_detector_without_windows_computes_the_encoders_features(model, size):
    images = torch.randn(2, 3, *size)
    [features] = loaded(HPMDetectionViT, img_size=size, window_size=None)(images)
    expected = block_outputs(model.backbone, images, with_class_token=False)[-1]
    torch.testing.assert_close(as_tokens(features), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize('size', [(32, 32), (48, 64)])
def test_the_segmenter_computes_the_encoders_features(model, size):
    images = torch.randn(2, 3, *size)
    features = loaded(HPMSegmentationViT, img_size=size)(images)
    expected = [block_outputs(model.backbone, images)[index][:, 1:] for index in (1, 2, 3, 5)]
    torch.testing.assert_close(list(map(as_tokens, features)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize('kind', KINDS)
def test_the_student_arrives_unless_the_teacher_is_asked_for(model, kind):
    for prefix, source in [
        (None, model),
        ('backbone.', model),
        ('teacher.backbone', model.teacher),
    ]:
        weights, expected = loaded(kind, prefix=prefix).state_dict(), source.backbone.state_dict()
        shared = weights.keys() & expected.keys()
        assert expected.keys() - shared <= {'cls_token', 'ln1.weight', 'ln1.bias'}
        assert_identical(*({name: each[name] for name in shared} for each in (weights, expected)))


def test_the_authors_file_and_a_bare_state_dict_load_too(model):
    authors = load_model(AUTHORS_FILE).backbone
    backbone = loaded(HPMTransferViT, AUTHORS_FILE, **authors.settings)
    assert_identical(backbone.state_dict(), authors.state_dict())
    torch.save(model.backbone.state_dict(), 'bare.pth')
    assert_identical(loaded(HPMTransferViT, 'bare.pth').state_dict(), model.backbone.state_dict())


@pytest.mark.parametrize(
    ('old', 'new'), [((14, 14), (28, 28)), ((14, 14), (14, 20)), ((2, 8), (4, 4))]
)
def test_a_position_table_is_resized_with_its_axes_right(old, new):
    table = save_encoder('encoder.pth', img_size=[8 * side for side in old]).backbone.pos_embed[0]
    resized = loaded(HPMSegmentationViT, img_size=[8 * side for side in new]).pos_embed[0]
    expected = F.interpolate(table[1:].T.reshape(1, -1, *old), new, mode='bicubic')
    assert_identical(resized[0], table[0])
    torch.testing.assert_close(resized[1:], as_tokens(expected)[0])


@pytest.mark.parametrize('kind', KINDS)
@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(checkpoint=None), r'No pre-training checkpoint.*init_cfg\.checkpoint=FILE'),
        (dict(checkpoint=''), 'the path is empty'),
        (dict(checkpoint='other.pth'), 'other.pth does not exist'),
        (dict(prefix='encoder.'), "no name.*has the prefix 'encoder.'.*backbone, neck, teacher"),
        (dict(prefix='neck.'), 'missing|rows|shape'),
        (dict(arch=dict(DEEP_ARCH, embed_dims=48)), 'embed_dims is 32 in the file and 48'),
        (dict(arch=dict(DEEP_ARCH, num_heads=4)), 'num_heads is 2 in the file and 4'),
        (dict(arch=dict(DEEP_ARCH, num_layers=5)), 'num_layers is 6 in the file and 5'),
        (dict(patch_size=4), 'patch_size is 8 in the file and 4'),
    ],
)
def test_a_mismatch_is_an_error(kind, options, message):
    with pytest.raises(UsageError, match=message):
        loaded(kind, **options)


@pytest.mark.parametrize('kind', KINDS)
@pytest.mark.parametrize('name', ['pos_embed', 'layers.3.', 'layers.5.ln2.bias'])
def test_a_missing_tensor_is_named(kind, name):
    checkpoint = read_raw('encoder.pth')
    weights = {k: v for k, v in checkpoint['state_dict'].items() if f'backbone.{name}' not in k}
    torch.save(dict(checkpoint, state_dict=weights), 'encoder.pth')
    with pytest.raises(UsageError, match=f'missing from it: {name}'):
        loaded(kind)


def test_one_line_says_what_was_loaded_and_what_is_new():
    MMLogger.get_instance('run', log_file='run.log')
    loaded(HPMSegmentationViT, img_size=64)
    [line] = Path('run.log').read_text().splitlines()
    assert line.endswith(
        f'Loaded {4 + 6 * 12} encoder tensors from encoder.pth, positions resized from 4x4 to 8x8. '
        f'New in the backbone: relative-position tables and layer scales ({6 * 3} tensors).'
    )


@pytest.mark.parametrize('kind', KINDS)
def test_from_scratch_starts_as_pretraining_does(kind):
    backbone = loaded(kind, checkpoint=None, from_scratch=True)
    assert backbone.pos_embed[0, 1, 8:16].tolist() == [1] * 8  # the cosines of column 0
    assert 'random weights' in backbone.origin
