"""Feature targets, against timm's forward pass and the cosine formula."""

import copy
import shutil
from pathlib import Path
from unittest import mock

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torchvision.transforms.functional import normalize

import hpm_mm
from hpm_mm import UsageError, load_model
from hpm_mm.models import FeatureTarget
from tests.builders import (
    PLAIN_MAE,
    assert_identical,
    error_of,
    hpm,
    read_raw,
    save_model,
    tiny_model,
    write_timm_vit,
)

EMA, LOCAL = dict(type='EMATarget'), dict(type='TimmTarget', model='target')
OURS = dict(mean=[120, 110, 100], std=[60, 50, 70])
MASK = torch.arange(16).expand(2, -1) % 4 > 0
SMALL = ('--img-size', 32, '--epochs', 1, '--batch-size', 8)


def cosine_loss(model, images, target):
    seen = []
    model.neck.reconstructor.register_forward_hook(lambda *call: seen.append(call[-1]))
    loss = model.loss(images, mask=MASK)['loss_rec']
    return loss, (2 - 2 * F.cosine_similarity(seen[0].flatten(0, 1), target[MASK])).mean()


@pytest.mark.parametrize(
    'kind', [{}, dict(reg_tokens=4, init_values=0.5), dict(class_token=False, global_pool='avg')]
)
def test_a_timm_target_is_its_normed_patch_tokens_under_its_own_normalisation(kind):
    network, photos = write_timm_vit(**kind), torch.rand(2, 3, 32, 32)
    tokens = network.forward_features(normalize(photos, (0.1, 0.2, 0.3), (0.6, 0.5, 0.4)))
    tokens = network.fc_norm(tokens[:, -16:])
    model = tiny_model(target_generator=LOCAL, data_preprocessor=OURS)
    images = model.data_preprocessor.normalize(255 * photos)
    torch.testing.assert_close(model.make_target(images)[0], tokens, atol=1e-4, rtol=0)
    torch.testing.assert_close(*cosine_loss(model, images, tokens))


def test_a_named_model_takes_its_weights_from_a_file_at_the_students_size():
    name, photos = 'test_vit.r160_in1k', torch.rand(2, 3, 32, 64)
    torch.save(dict(model=timm.create_model(name).state_dict()), 'my vit.pth')
    overlay = dict(file='my vit.pth')
    theirs = timm.create_model(name, True, pretrained_cfg_overlay=overlay, img_size=(32, 64)).eval()
    target = dict(type='TimmTarget', model=name, checkpoint='my vit.pth')
    model = tiny_model(dict(img_size=(32, 64), patch_size=16), target_generator=target)
    expected = theirs.forward_features(2 * photos - 1)[:, 1:]
    torch.testing.assert_close(model.make_target(255 * photos)[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize('parts', [{}, dict(masking=dict(learned=False)), PLAIN_MAE])
def test_the_ema_target_is_the_teachers_tokens_from_its_one_pass(parts):
    model, images = tiny_model(target_generator=EMA, **parts), torch.randn(2, 3, 32, 32)
    model.teacher.backbone.ln1.bias.normal_()
    torch.testing.assert_close(
        *cosine_loss(model, images, model.teacher.backbone(images)[0][:, 1:])
    )

    model.progress, passes = 1.0, []
    model.teacher.backbone.register_forward_hook(lambda *call: passes.append(call))
    sum(model.loss(images).values()).backward()
    assert len(passes) == 1
    assert all((p.grad is not None) == p.requires_grad for p in model.parameters())


def test_a_frozen_target_is_in_no_checkpoint_and_is_loaded_only_for_the_loss(capsys, photos):
    write_timm_vit()
    model, images = tiny_model(target_generator=LOCAL), torch.randn(2, 3, 32, 32)
    assert model.state_dict().keys() == tiny_model().state_dict().keys()
    assert len(list(model.modules())) == len(list(tiny_model().modules()))
    save_model(model)
    assert_identical(load_model('model.pth').loss(images, mask=MASK), model.loss(images, mask=MASK))

    shutil.move('target', 'moved')
    assert_identical(*(m.predict_difficulty(images) for m in (model, load_model('model.pth'))))
    hpm('visualize', 'model.pth', photos / '1.png', '--out', 'out')
    assert 'predicts features, not pixels' in capsys.readouterr().out
    with pytest.raises(UsageError, match=r'The target .*target cannot be used'):
        load_model('model.pth').loss(images)
    moved = load_model('model.pth', target_generator=dict(model='moved'))
    assert_identical(moved.loss(images, mask=MASK), copy.deepcopy(model).loss(images, mask=MASK))


@pytest.mark.parametrize(
    ('target', 'message'),
    [
        (dict(model='vit_base_patch16_224.dino'), 'patches have 16 pixels and the student.s 8'),
        (dict(model='vit_base_patch16_224.dinno'), 'dinno'),
        (dict(model='vit_bas_patch16_224.dino'), 'Did you mean vit_base_patch16_224.dino'),
        (dict(model='resnet18.a1_in1k'), 'ResNet, and a plain ViT is needed'),
        (dict(model='target/model.safetensors'), 'does not say which network'),
        (dict(model='vit_base_patch8_224', checkpoint='cut.safetensors'), 'add their tag'),
        (dict(model='target', checkpoint='gone.pth'), 'gone.pth does not exist'),
        (dict(model='target', checkpoint='cut.safetensors'), 'missing from it: blocks.1.norm1'),
        (dict(model='target', checkpoint='target/config.json'), 'is damaged'),
        (dict(model='target', out_dims=7), 'width 24'),
    ],
)
def test_a_target_that_does_not_load_or_fit_is_an_error(target, message):
    write_timm_vit()
    weights = load_file('target/model.safetensors')
    del weights['blocks.1.norm1.weight']
    save_file(weights, 'cut.safetensors')
    with pytest.raises(UsageError, match=message):
        tiny_model(target_generator=dict(type='TimmTarget', **target)).loss(
            torch.ones(1, 3, 32, 32)
        )


@pytest.mark.parametrize('option', ['=dino', '.type=HOGGenerator', '.type=TimmTarget'])
def test_a_wrong_target_option_gets_a_message(capsys, photos, option):
    error_of(capsys, 'pretrain', photos, '--cfg-options', f'model.target_generator{option}')


def test_normalised_pixels_make_no_sense_for_features():
    with pytest.raises(UsageError, match='norm_pix is for pixels'):
        tiny_model(target_generator=EMA, head=dict(norm_pix=True))


def test_a_model_with_a_foreign_target_loads_without_it():
    class Colours(FeatureTarget):
        out_dims = 3

        def forward(self, images):
            return F.avg_pool2d(images, 8).flatten(2).mT

    model, images = tiny_model(target_generator=dict(type=Colours)), torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(*cosine_loss(model, images, Colours()(images)))
    loaded = load_model(save_model(model))
    assert_identical(loaded.extract_feat(images), model.extract_feat(images))
    with pytest.raises(UsageError, match="target of its author's own"):
        loaded.loss(images)


def test_a_run_on_a_local_target_resumes_continues_and_publishes(capsys, photos, tmp_path):
    write_timm_vit(patch_size=16)
    hpm('pretrain', photos, '--target', 'target', *SMALL, '--work-dir', 'run')
    assert 'in patches of 16' in capsys.readouterr().out
    assert load_model('run').neck.reconstructor.output.out_features == 24
    resume = ('pretrain', '--resume', '--work-dir', 'run', '--epochs', 2, '--target')
    assert 'cannot resume with ema' in error_of(capsys, *resume, 'ema')
    hpm(*resume, 'target')
    write_timm_vit('alike', patch_size=16)
    swap = ('--cfg-options', 'model.target_generator.checkpoint=alike/model.safetensors')
    assert "its target is 'timm " in error_of(capsys, *resume[:-1], *swap)
    assert "its target is 'timm " in error_of(
        capsys, 'pretrain', photos, '--init', 'run', *SMALL, *swap
    )

    hpm('pretrain', photos, '--init', 'run', *SMALL, '--work-dir', 'same')
    assert 'New: nothing' in capsys.readouterr().out
    hpm('pretrain', photos, '--init', 'run', '--target', 'pixels', *SMALL, '--work-dir', 'other')
    assert 'New: neck.' in capsys.readouterr().out
    assert load_model('other').neck.reconstructor.output.out_features == 16 * 16 * 3

    hpm('publish', 'run', 'encoder', '--encoder-only')
    assert 'the features of `target`' in Path('encoder/README.md').read_text()
    hpm('publish', 'run', 'out')
    assert all(str(tmp_path).encode() not in file.read_bytes() for file in Path('out').iterdir())
    assert 'the features of `target`' in Path('out/README.md').read_text()
    images, mask = torch.randn(1, 3, 32, 32), torch.tensor([[True, False, True, True]])
    assert_identical(*(load_model(each).loss(images, mask=mask) for each in ('run', 'out')))


def test_another_target_of_the_same_width_is_not_resumed(config_file):
    wide = {'model.backbone.arch.embed_dims': 192, 'train_cfg.max_epochs': 1}
    hpm_mm.train(config_file, work_dir='run', cfg_options=wide)
    options = wide | {'model.target_generator': EMA}
    with pytest.raises(UsageError, match="its target is 'pixels'"):
        hpm_mm.train(config_file, work_dir='run', resume=True, cfg_options=options)


def test_an_ema_target_is_never_the_students_copy_in_a_warm_start(finished_run, photos):
    options = {'model.warm_start.steps': 0, 'optim_wrapper.optimizer.lr': 0.01}
    with mock.patch('hpm_mm.engine.hooks.ema.teacher_momentum', return_value=1.0):
        run = hpm_mm.pretrain(
            photos, init=finished_run, target='ema', epochs=2, cfg_options=options
        )
    start, end = (
        read_raw(p)['state_dict'] for p in (finished_run / 'epoch_4.pth', run / 'epoch_2.pth')
    )
    assert_identical(end['teacher.backbone.cls_token'], start['backbone.cls_token'])
    assert not end['backbone.cls_token'].equal(start['backbone.cls_token'])
    assert_identical(end['teacher.neck.embed.weight'], end['neck.embed.weight'])
