"""Other projects' files give the features and losses that those projects compute."""

import argparse
import json
import os
import warnings
from pathlib import Path

import mmengine
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from hpm_mm import UsageError, evaluate, export, load_model
from hpm_mm.checkpoints import read_checkpoint
from hpm_mm.checkpoints.config_literals import saved_config, unreadable_entries
from hpm_mm.checkpoints.files import Inert, read_file
from hpm_mm.checkpoints.foreign import IMAGENET_NORMALIZATION
from hpm_mm.checkpoints.layouts import TIMM
from hpm_mm.checkpoints.native import header_of
from hpm_mm.datasets.images import evaluation_crop, read_central_crop, read_image
from hpm_mm.datasets.listing import DEMO_PHOTOS, list_images
from hpm_mm.errors import CheckpointWarning
from hpm_mm.transfer import HPMTransferViT
from tests.builders import AUTHORS_FILE, assert_identical, error_of, read_raw, tiny_model
from tests.foreign_files import (
    facebook_mae,
    needs_safe_pickles,
    shaken,
    timm_vit,
    train_mmpretrain_mae,
)
from tests.transfer.encoders import loaded


def assert_same_tokens(model, expected_of, size=(32, 32)):
    images = torch.randn(2, 3, *size)
    torch.testing.assert_close(
        model.extract_feat(images)[-1], expected_of(images), atol=1e-4, rtol=0
    )


def without_warnings(source, **overrides):
    with warnings.catch_warnings():
        warnings.simplefilter('error', CheckpointWarning)
        return load_model(source, **overrides)


def test_facebooks_full_file_reconstructs_as_its_own_model():
    model, whole = without_warnings(facebook_mae('mae.pth')), load_model(AUTHORS_FILE)
    images, mask = torch.randn(2, 3, 48, 48), (torch.arange(36) % 4 > 0).expand(2, -1)
    expected = whole.loss(images, mask=mask)['loss_rec']
    assert_identical(model.loss(images, mask=mask), dict(loss_rec=expected))


def test_an_encoder_alone_gives_features_and_says_what_it_lacks(capsys, photos):
    model = without_warnings(facebook_mae('mae.pth', with_decoder=False))
    assert_same_tokens(model, lambda x: load_model(AUTHORS_FILE).extract_feat(x)[-1], (48, 48))
    for method in (model.loss, model.predict_difficulty):
        with pytest.raises(UsageError, match='encoder alone'):
            method(torch.zeros(1, 3, 48, 48))
    assert 'encoder alone' in error_of(capsys, 'visualize', 'mae.pth', photos, '--out', 'panels')
    assert not Path('panels').exists()


@pytest.mark.parametrize('norm_pix', [False, True])
def test_a_decoder_shows_which_pixels_it_learned(norm_pix):
    shape = dict(embed_dims=64, num_layers=1, num_heads=1)
    model = tiny_model(
        dict(arch=shape, patch_size=4, img_size=16),
        neck=dict(shape, num_heads=2),
        head=dict(pred_loss=None, norm_pix=norm_pix),
        masking=dict(learned=False),
        data_preprocessor=IMAGENET_NORMALIZATION,
    )
    pixels = torch.stack([read_central_crop(path, (16, 16)) for path in list_images(DEMO_PHOTOS)])
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(200):
        optimizer.zero_grad()
        model.loss(model.data_preprocessor.normalize(pixels))['loss_rec'].backward()
        optimizer.step()
    torch.save(dict(model={TIMM.to_theirs(k): v for k, v in model.state_dict().items()}), 'a.pth')
    assert load_model('a.pth').head.norm_pix is norm_pix


@needs_safe_pickles
def test_facebooks_training_file_tells_its_target():
    args = argparse.Namespace(norm_pix_loss=True, output_dir=Path('out'), lr=np.float64(1))
    assert load_model(facebook_mae('mae.pth', args=args)).head.norm_pix


@needs_safe_pickles
def test_mmpretrains_training_checkpoint_gives_its_features_and_its_loss(tmp_path):
    theirs, path = train_mmpretrain_mae(tmp_path / 'run')
    with pytest.raises(Exception, match='HistoryBuffer'):
        read_raw(path)
    model = without_warnings(path)
    assert model.data_preprocessor.settings == dict(mean=[10, 20, 30], std=[50, 60, 70])
    assert_same_tokens(model, lambda images: theirs.backbone(images, mask=None)[-1])

    images = torch.randn(2, 3, 32, 32)
    latent, mask, order = theirs.backbone(images)
    expected = theirs.head.loss(theirs.neck(latent, order), images, mask)
    torch.testing.assert_close(model.loss(images, mask=mask)['loss_rec'], expected)
    assert 'builtins.getattr' not in str(torch.serialization.get_safe_globals())


@needs_safe_pickles
def test_the_stand_in_for_getattr_reaches_nothing():
    class Attribute:
        def __reduce__(self):
            return getattr, (torch.Size, '__base__')

    torch.save(dict(value=Attribute()), 'file.pth')
    assert type(read_file(Path('file.pth'))['value']) is Inert


def test_a_saved_config_is_read_and_never_run():
    text = "a = dict(b=[dict({'.x': 1}, c=(-2, None))], d=inf)\ne = [range(2)]\n"
    assert saved_config(dict(meta=dict(cfg=text))) == dict(
        a=dict(b=[{'.x': 1, 'c': (-2, None)}], d=float('inf'))
    )
    assert unreadable_entries(dict(meta=dict(cfg=text))) == ['e']
    load_model(facebook_mae('mae.pth', meta=dict(cfg="model = __import__('os').mkdir('ran')")))
    assert not os.path.exists('ran')


@pytest.mark.parametrize('save', [torch.save, save_file])
def test_bare_timm_weights_load_and_say_what_is_assumed(save):
    theirs, path = timm_vit(), 'vit.pth' if save is torch.save else 'vit.safetensors'
    save(theirs.state_dict(), path)
    with pytest.warns(CheckpointWarning) as caught:
        model = load_model(path)
    assert '2 are assumed' in str(caught[0].message)
    assert "ImageNet's is assumed" in str(caught[1].message)
    assert_same_tokens(model, theirs.forward_features)


def test_a_guess_stays_a_guess_through_an_export_until_it_is_corrected():
    torch.save(dict(model=timm_vit(num_heads=8).state_dict()), 'deit.pth')
    with pytest.warns(CheckpointWarning):
        export('deit.pth', 'guessed', 'timm')
    with pytest.warns(CheckpointWarning) as caught:
        load_model('guessed')
    assert '2 are assumed' in str(caught[0].message)
    assert not header_of(read_checkpoint('guessed'))['is_mae']
    stated = {'model.backbone.arch.num_heads': 8, 'model.data_preprocessor.mean': [1, 2, 3]}
    export('deit.pth', 'stated', 'timm', cfg_options=stated)
    assert without_warnings('stated').backbone.layers[0].attn.num_heads == 8


def test_a_timm_folder_gives_its_heads_size_and_normalisation():
    theirs = timm_vit(img_size=(16, 64), num_heads=8)
    Path('vit').mkdir()
    save_file(theirs.state_dict(), 'vit/model.safetensors')
    data = dict(mean=[0.5] * 3, std=[0.25] * 3, input_size=[3, 16, 64])
    config = dict(architecture='vit_base', model_args=dict(num_heads=8), pretrained_cfg=data)
    Path('vit/config.json').write_text(json.dumps(config))
    model = without_warnings('vit')
    assert model.data_preprocessor.settings == dict(mean=[127.5] * 3, std=[63.75] * 3)
    assert_same_tokens(model, theirs.forward_features, (16, 64))


def test_heads_that_cannot_be_guessed_have_to_be_given():
    theirs = timm_vit(embed_dim=48, num_heads=4)
    torch.save(theirs.state_dict(), 'vit.pth')
    with pytest.raises(UsageError, match=r'does not record backbone\.arch\.num_heads'):
        load_model('vit.pth')
    stated = dict(backbone=dict(arch=dict(num_heads=4)), data_preprocessor=dict(mean=[1, 2, 3]))
    assert_same_tokens(without_warnings('vit.pth', **stated), theirs.forward_features)


def test_a_fine_tuned_mae_gives_its_pooling_norm_as_the_final_norm():
    theirs = timm_vit(global_pool='avg')
    torch.save(dict(model=theirs.state_dict()), 'vit.pth')
    with pytest.warns(CheckpointWarning) as caught:
        model = load_model('vit.pth')
    assert 'no final norm' in str(caught[0].message)
    assert_same_tokens(model, lambda images: theirs.fc_norm(theirs.forward_features(images)))


def test_a_fine_tuned_mae_is_tested_as_the_classifier_that_it_is(benchmark):
    theirs = timm_vit(global_pool='avg', img_size=48, num_classes=5)
    torch.save(dict(model=theirs.state_dict()), 'vit.pth')
    arch = dict(embed_dims=128, num_layers=2, num_heads=2)
    config = benchmark('classify', **{'model.backbone.arch': arch})
    evaluate(config, 'vit.pth', predictions='out.pkl')
    first = mmengine.load('out.pkl')[0]
    pixels = torch.tensor(np.array(evaluation_crop(read_image(first['img_path']), (48, 48))))
    images = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    expected = theirs(images.permute(2, 0, 1)[None]).softmax(dim=1)[0]
    torch.testing.assert_close(first['pred_score'], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(init_values=0.1), r'not a plain ViT.*blocks\.0\.ls1'),
        (dict(pre_norm=True), 'norm_pre'),
        (dict(qkv_bias=False), r'missing from it: .*attn\.qkv\.bias'),
        (dict(no_embed_class=True), 'pos_embed|img_size'),
    ],
)
def test_other_kinds_of_vit_are_refused_on_every_path(options, message):
    torch.save(dict(model=timm_vit(**options).state_dict()), 'vit.pth')
    with pytest.raises(UsageError, match=message):
        load_model('vit.pth')
    with pytest.raises(UsageError, match=message):
        loaded(HPMTransferViT, 'vit.pth', arch=dict(embed_dims=128, num_layers=2, num_heads=2))


def test_a_vit_inside_a_larger_model_loads_with_its_prefix():
    theirs = timm_vit()
    torch.save({f'net.encoder.{key}': v for key, v in theirs.state_dict().items()}, 'vit.pth')
    arch = dict(embed_dims=128, num_layers=2, num_heads=2)
    backbone = loaded(HPMTransferViT, 'vit.pth', 'net.encoder', arch=arch)
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(backbone(images)[0], theirs.forward_features(images)[:, 0])


def test_our_own_tensors_load_from_safetensors():
    shape = dict(embed_dims=64, num_layers=1, num_heads=1)
    model = shaken(tiny_model(dict(arch=shape), neck=dict(shape, num_heads=2)))
    save_file(model.state_dict(), 'ours.safetensors')
    with pytest.warns(CheckpointWarning):
        assert_identical(load_model('ours.safetensors').state_dict(), model.state_dict())


@pytest.fixture
def transformers_mae():
    transformers = pytest.importorskip('transformers')
    config = transformers.ViTMAEConfig(
        hidden_size=48,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=64,
        decoder_hidden_size=24,
        decoder_num_hidden_layers=1,
        decoder_num_attention_heads=2,
        decoder_intermediate_size=96,
        image_size=32,
        patch_size=8,
        norm_pix_loss=True,
    )
    model = shaken(transformers.ViTMAEForPreTraining(config))
    model.save_pretrained('mae')
    Path('mae/preprocessor_config.json').write_text(
        json.dumps(dict(image_mean=[0.5] * 3, image_std=[0.5] * 3))
    )
    return model


@pytest.mark.parametrize('source', ['mae', 'mae/model.safetensors'])
def test_a_transformers_mae_gives_its_loss(transformers_mae, source):
    images = torch.randn(2, 3, 32, 32)
    expected, model = transformers_mae(images), without_warnings(source)
    ours = model.loss(images, mask=expected.mask)['loss_rec']
    torch.testing.assert_close(ours, expected.loss, atol=1e-4, rtol=0)
    assert model.data_preprocessor.settings['std'] == [127.5] * 3


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (dict(model_type='beit'), 'is a beit model'),
        (dict(hidden_act='quick_gelu'), 'quick_gelu'),
        (dict(num_hidden_layers=3), r'missing from it: backbone\.layers\.2'),
        (dict(image_size=64), 'another shape'),
        (dict(image_size=32.0), 'config that comes with .* is damaged'),
    ],
)
def test_a_config_that_does_not_fit_is_named(transformers_mae, change, message):
    path = Path('mae/config.json')
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        load_model('mae')


def test_a_truncated_safetensors_file_is_named():
    save_file(tiny_model().state_dict(), 'whole.safetensors')
    Path('cut.safetensors').write_bytes(Path('whole.safetensors').read_bytes()[:-100])
    with pytest.raises(UsageError, match=r'cut\.safetensors is damaged, cut short'):
        load_model('cut.safetensors')
