"""Real public weights, against the libraries that they were published for."""

import huggingface_hub
import pytest
import torch

from hpm_mm import load_model
from hpm_mm.datasets import list_images, read_central_crop
from hpm_mm.datasets.listing import DEMO_PHOTOS

pytestmark = pytest.mark.hub


def require(model_id):
    try:
        huggingface_hub.hf_hub_download(model_id, 'model.safetensors')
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
    timm = pytest.importorskip('timm')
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
