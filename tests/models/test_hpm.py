import math

import pytest
import torch
from mmpretrain.models import BaseSelfSupervisor, VisionTransformer
from mmpretrain.registry import MODELS
from torch import nn

from hpm_mm import UsageError
from hpm_mm.apis import load_config
from hpm_mm.models.positions import sincos_table
from tests.builders import BASE_CONFIG, PLAIN_MAE, TINY_ARCH, assert_identical, tiny_model


def assert_trains(model, images):
    """Finite losses, and a finite gradient for every trainable tensor, as DDP needs."""
    model.progress = 1.0
    losses = model.loss(images)
    sum(losses.values()).backward()
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
    return losses


def assert_teacher_equals_student(model):
    student = model.state_dict()
    teacher = model.teacher.state_dict()
    assert_identical(dict(teacher), {key: student[key] for key in teacher})


def test_vit_base_has_the_authors_size_and_initialisation():
    model = MODELS.build(load_config(BASE_CONFIG).model)
    model.init_weights()
    assert isinstance(model, BaseSelfSupervisor)
    student = {k: v for k, v in model.named_parameters() if not k.startswith('teacher.')}
    # Their predictor's last layer has 767 more rows, each of 512 weights and a bias.
    assert sum(map(torch.numel, student.values())) == 137_521_920 - 767 * 513

    for name, weight in student.items():
        if name.endswith('bias'):
            assert not weight.any(), name
        elif name.endswith('_token'):
            assert weight.std().item() == pytest.approx(0.02, rel=0.1)
        elif name == 'neck.predictor.output.weight':
            assert weight.std().item() == pytest.approx(0.0014, rel=0.1)
        elif name.endswith('pos_embed'):
            assert not weight.requires_grad
            assert_identical(weight.data, sincos_table((14, 14), weight.shape[-1]))
        elif weight.ndim > 1:
            bound = math.sqrt(6 / sum(weight.flatten(1).shape))
            assert weight.abs().max().item() == pytest.approx(bound, rel=0.01), name
    assert {norm.eps for norm in model.modules() if isinstance(norm, nn.LayerNorm)} == {1e-6}
    assert_teacher_equals_student(model)


@pytest.mark.parametrize('size', [(32, 64), (48, 24)])
def test_stock_vit_loads_the_encoder_and_gives_its_features(size):
    model = tiny_model(dict(img_size=(32, 64)))
    arch = dict(TINY_ARCH, feedforward_channels=128)
    stock = VisionTransformer(arch, img_size=(32, 64), patch_size=8, out_type='raw')
    stock.load_state_dict(model.backbone.state_dict())
    images = torch.randn(2, 3, *size)
    torch.testing.assert_close(model.extract_feat(images)[-1], stock(images)[-1])


def test_features_are_never_masked():
    model, images = tiny_model().train(), torch.randn(2, 3, 32, 32)
    assert model.extract_feat(images)[-1].shape == (2, 17, 32)
    assert_identical(model.extract_feat(images), model(images, mode='tensor'))


def test_masked_pixels_do_not_reach_the_student():
    model, images = tiny_model(), torch.randn(1, 3, 32, 32)
    mask = model.draw_mask(images, progress=1.0)
    changed = images.clone()
    for index in mask.masked[0].tolist():
        top, left = 8 * (index // 4), 8 * (index % 4)
        changed[..., top : top + 8, left : left + 8] = 9
    assert_identical(model.decode(changed, mask), model.decode(images, mask))


@pytest.mark.parametrize(
    ('parts', 'has_predictor', 'has_teacher'),
    [
        ({}, True, True),
        (dict(head=dict(pred_loss='absolute', norm_pix=True)), True, True),
        (dict(masking=dict(ratio=0.5, hard_share=(1, 1), pick='easiest')), True, True),
        (dict(masking=dict(learned=False)), True, False),
        (PLAIN_MAE, False, False),
    ],
)
def test_each_switch_builds_only_what_it_needs(parts, has_predictor, has_teacher):
    model = tiny_model(**parts)
    losses = assert_trains(model, torch.randn(2, 3, 32, 32))
    keys = ' '.join(model.state_dict())
    assert ('loss_pred' in losses) == ('predictor' in keys) == has_predictor
    assert ('teacher' in keys) == has_teacher
    assert 'teacher.neck.reconstructor' not in keys


def test_the_teacher_picks_the_mask_and_runs_only_when_due():
    model, images, calls = tiny_model(), torch.randn(2, 3, 32, 32), []
    nn.init.normal_(model.teacher.neck.predictor.output.weight)
    hardest = model.predict_difficulty(images).flatten(1).topk(6).indices
    model.teacher.backbone.register_forward_hook(lambda *_: calls.append(1))

    model.draw_mask(images, progress=0.16)  # 0.96 of a patch
    assert not calls
    mask = model.draw_mask(images, progress=1.0)
    assert len(calls) == 1
    assert_identical(mask.masked[:, :6].sort().values, hardest.sort().values)


def test_the_prediction_loss_trains_the_encoder_but_not_the_reconstructor():
    model = tiny_model(head=dict(pred_loss='absolute'))
    model.loss(torch.randn(2, 3, 32, 32))['loss_pred'].backward()
    assert model.backbone.patch_embed.projection.weight.grad.any()
    assert all(weight.grad is None for weight in model.neck.reconstructor.parameters())


def test_the_teacher_stays_frozen_in_eval_mode():
    teacher = tiny_model().train().teacher
    assert not any(module.training for module in teacher.modules())
    assert not any(weight.requires_grad for weight in teacher.parameters())


@pytest.mark.parametrize('prefix', ['backbone', 'backbone.', None])
def test_pretrained_weights_survive_init_weights_in_the_teacher_too(prefix):
    donor = {key: torch.randn_like(value) for key, value in tiny_model().state_dict().items()}
    torch.save(donor, 'donor.pth')
    init_cfg = dict(type='Pretrained', checkpoint='donor.pth', prefix=prefix)
    model = tiny_model(dict(init_cfg=init_cfg))
    model.init_weights()
    for key, value in model.backbone.state_dict().items():
        assert_identical(value, donor[f'backbone.{key}'])
    assert_teacher_equals_student(model)


@pytest.mark.parametrize(('prefix', 'patch_size'), [('encoder.', 8), ('backbone.', 4)])
def test_pretrained_weights_that_do_not_arrive_are_an_error(prefix, patch_size):
    torch.save(tiny_model(dict(patch_size=patch_size)).state_dict(), 'donor.pth')
    init_cfg = dict(type='Pretrained', checkpoint='donor.pth', prefix=prefix)
    for model in (tiny_model(dict(init_cfg=init_cfg)), tiny_model(init_cfg=init_cfg)):
        with pytest.raises(UsageError, match='does not fit'):
            model.init_weights()


def test_weights_without_a_teacher_give_one_equal_to_the_student():
    model = tiny_model()
    model.load_state_dict(tiny_model(masking=dict(learned=False)).state_dict())
    assert_teacher_equals_student(model)


@pytest.mark.parametrize('channels', [1, 3, 4, 6])
def test_an_oblong_input_with_any_channels_trains(channels):
    model = tiny_model(
        dict(img_size=(32, 64), in_channels=channels),
        data_preprocessor=dict(mean=list(range(channels)), std=[2] * channels),
    )
    pixels = torch.randint(256, (2, channels, 32, 64), dtype=torch.uint8)
    images = model.data_preprocessor(dict(inputs=pixels))['inputs']
    assert_identical(images[:, -1], (pixels[:, -1].float() - (channels - 1)) / 2)
    assert_trains(model, images)
    assert model.predict_difficulty(images).shape == (2, 4, 8)


@pytest.mark.parametrize('norm_pix', [False, True])
@pytest.mark.parametrize('fill', [torch.zeros, torch.randn])
def test_784_tokens_in_bfloat16_at_batch_1(norm_pix, fill):
    model, images = (
        tiny_model(dict(img_size=224), head=dict(norm_pix=norm_pix)),
        fill(1, 3, 224, 224),
    )
    with torch.autocast('cpu', torch.bfloat16):
        assert_trains(model, images)
        # bfloat16 scores would have only a few hundred values.
        assert len(model.predict_difficulty(images).unique()) > 770


def test_the_reconstructor_follows_a_target_generator():
    class PatchMeans(nn.Module):
        out_dims = 3

        def forward(self, images):
            return nn.functional.avg_pool2d(images, 8).flatten(2).mT

    model = tiny_model(target_generator=dict(type=PatchMeans))
    nn.init.zeros_(model.neck.reconstructor.output.weight)
    checkerboard = 2 + torch.tensor([1.0, -1.0]).repeat(1, 3, 32, 16)
    assert model.loss(checkerboard)['loss_rec'].item() == pytest.approx(4)


@pytest.mark.parametrize(
    ('parts', 'message'),
    [
        *[(dict(masking=dict(ratio=ratio)), 'mask ratio') for ratio in (0, 1, 1.5, 'half', 0.99)],
        (dict(masking=dict(hard_share=(0, 2))), 'hard_share'),
        (dict(masking=dict(hard_share=0.5)), 'hard_share'),
        (dict(masking=dict(pick='hard')), 'hardest'),
        (dict(masking=dict(learned='off')), 'True or False'),
        (dict(head=dict(pred_loss='rank')), 'relative'),
        (dict(head=dict(pred_loss=None)), 'Learned masks need a prediction loss'),
        (dict(backbone=dict(img_size=30)), 'nearest valid size is 32x32'),
        (dict(backbone=dict(img_size=0)), 'image size'),
        (dict(backbone=dict(img_size=80_000)), 'limit is 4,096'),
        (dict(backbone=dict(arch='huge')), 'tiny, small, base, large'),
        (dict(neck=dict(embed_dims=30, num_heads=4)), 'multiple'),
    ],
)
def test_impossible_settings_are_refused_when_built(parts, message):
    with pytest.raises(UsageError, match=message):
        tiny_model(**parts)
