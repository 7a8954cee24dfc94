"""Real public weights, against the libraries that they were published for."""

import huggingface_hub
import pytest
import timm
import torch
from torchvision.transforms.functional import normalize

from hpm_mm import load_model
from hpm_mm.apis.target_names import config_for_target
from hpm_mm.datasets import list_images, read_central_crop
from hpm_mm.datasets.listing import DEMO_PHOTOS
from tests.builders import tiny_model

pytestmark = pytest.mark.hub


def require(model_id, weights='model.safetensors'):
    try:
        huggingface_hub.hf_hub_download(model_id, weights)
    except Exception as error:
        pytest.skip(f'{model_id} cannot be fetched from the Hugging Face hub: {error!r}')
    return model_id


def photos_for(model):
    pixels = [read_central_crop(path, (224, 224)) for path in list_images(DEMO_PHOTOS)[:4:3]]
    return model.data_preprocessor.normalize(torch.stack(pixels))


@torch.no_grad()
def test_mae_has_the_loss_that_transformers_computes():
    transformers = pytest.importorskip('transformers')
    model = load_model(require('facebook/vit-mae-base'))
    images = photos_for(model)
    expected = transformers.ViTMAEForPreTraining.from_pretrained('facebook/vit-mae-base')(images)
    ours = model.loss(images, mask=expected.mask)['loss_rec']
    torch.testing.assert_close(ours, expected.loss, rtol=2e-3, atol=0)


@torch.no_grad()
def test_a_timm_model_has_timms_features_and_normalisation():
    model_id = require('timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k')
    model = load_model(model_id)
    theirs = timm.create_model('vit_tiny_patch16_224')
    timm.models.load_checkpoint(
        theirs, huggingface_hub.hf_hub_download(model_id, 'model.safetensors')
    )
    images = photos_for(model)
    expected = theirs.eval().forward_features(images)
    torch.testing.assert_close(model.extract_feat(images)[-1], expected, atol=1e-3, rtol=0)
    assert model.data_preprocessor.settings == dict(mean=[127.5] * 3, std=[127.5] * 3)


def target_tokens(name):
    """Of two photos, with those photos from 0 to 1."""
    model = tiny_model(
        dict(img_size=224, patch_size=16),
        target_generator=config_for_target(name),
        data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    )
    images = photos_for(model)
    return model.make_target(images)[0], model.data_preprocessor.denormalize(images) / 255


@torch.no_grad()
def test_dino_has_timms_tokens():
    require('timm/vit_base_patch16_224.dino')
    ours, photos = target_tokens('dino')
    theirs = timm.create_model('vit_base_patch16_224.dino', pretrained=True).eval()
    images = normalize(photos, timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    torch.testing.assert_close(ours, theirs.forward_features(images)[:, 1:], atol=1e-3, rtol=0)


@torch.no_grad()
def test_clip_has_timms_tokens_with_quick_gelu_and_the_projection():
    weights = 'timm/vit_base_patch16_clip_224.openai', 'open_clip_model.safetensors'
    ours, photos = target_tokens(require(*weights))
    overlay = dict(file=huggingface_hub.hf_hub_download(*weights))
    name = 'vit_base_patch16_clip_quickgelu_224.openai'
    theirs = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay).eval()
    images = normalize(photos, timm.data.OPENAI_CLIP_MEAN, timm.data.OPENAI_CLIP_STD)
    assert ours.shape == (2, 196, 512)
    expected = theirs.head(theirs.forward_features(images))[:, 1:]
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)
