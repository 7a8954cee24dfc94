"""Each shortcut of the training step against the long way."""

import copy
from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmpretrain.models.backbones.vision_transformer import TransformerEncoderLayer

from hpm_mm.apis.benchmarking.plain_hpm import PlainHPM
from hpm_mm.models import attention, sparing
from hpm_mm.models.blocks import Block
from tests.builders import tiny_model


@pytest.fixture(params=[False, True], ids=['small', 'as if large'])
def any_size(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(sparing, 'MIN_WIDTH', 0)
        monkeypatch.setattr(attention, 'MAX_KEPT_LOGITS', 0)
        monkeypatch.setattr(attention, 'LOGITS_AT_ONCE', 1000)


def relative_error(tensor, exact):
    return ((tensor - exact).norm() / exact.norm()).item()


def shaken_pair():
    """Ours, and a plain HPM with its weights. The teachers differ from the students."""
    ours = tiny_model(dict(img_size=(32, 48)), neck=dict(embed_dims=32, num_layers=2, num_heads=4))
    for weight in ours.parameters():
        weight.data.add_(0.1 * torch.randn_like(weight))
    plain = PlainHPM(ours.backbone.settings, ours.neck.settings, num_masked=18, num_hard=9)
    for source, network in ((ours, plain.student), (ours.teacher, plain.teacher)):
        own = source.state_dict()
        for name, weight in network.state_dict().items():
            weight.copy_(own.get(name, weight))  # one row of scores fills all that are averaged
    return ours, plain


@pytest.mark.parametrize(('in_bfloat16', 'tolerance'), [(False, 1e-4), (True, 0.1)])
def test_losses_and_gradients_are_those_of_a_plain_hpm(any_size, in_bfloat16, tolerance):
    (ours, plain), images = shaken_pair(), torch.randn(3, 3, 32, 48)
    mask = torch.rand(3, 24).argsort() < 18
    with torch.autocast('cpu', enabled=in_bfloat16):
        losses = ours.loss(images, mask=mask)
    expected = plain.loss(images, mask)
    torch.testing.assert_close(losses, expected, rtol=tolerance, atol=0)

    sum([*losses.values(), *expected.values()]).backward()
    for name, weight in plain.student.named_parameters():
        # A ranking does not depend on the biases that shift every score alike.
        if weight.requires_grad and not name.startswith(('neck.predictor.o', 'neck.predictor.n')):
            assert relative_error(ours.get_parameter(name).grad, weight.grad) < tolerance, name


def test_the_teacher_scores_masks_and_moves_as_a_plain_one_does():
    (ours, plain), images = shaken_pair(), torch.randn(3, 3, 32, 48)
    ours.teacher.follow(ours, momentum=0.7)
    plain.update_teacher(momentum=0.7)
    scores = plain.score(images)
    torch.testing.assert_close(ours.predict_difficulty(images).flatten(1), scores)

    mask, plain_mask = ours.draw_mask(images, progress=1.0), plain.draw_mask(scores)
    assert plain_mask.sum(dim=1).tolist() == [mask.masked.shape[1]] * 3
    assert mask.num_hard == 9 and plain_mask.gather(1, mask.masked[:, :9]).all()


@given(
    st.tuples(*[st.integers(1, 5)] * 2, *[st.integers(2, 20)] * 2),
    st.sampled_from([(8, 8), (11, 8)]),
    st.sampled_from([torch.float32, torch.bfloat16]),
    st.sampled_from([1, 500, 2**30]),
)
def test_attention_is_the_formula(shape, widths, dtype, limit):
    (batch, heads, queries, keys), generator = shape, torch.Generator().manual_seed(0)
    sizes = [(queries, widths[0]), (keys, widths[0]), (keys, widths[1])]
    parts = [torch.randn(batch, heads, *size, generator=generator).to(dtype) for size in sizes]
    query, key, value = exact = [part.double().requires_grad_() for part in parts]
    weights = (torch.einsum('bhqd,bhkd->bhqk', query, key) / widths[0] ** 0.5).softmax(dim=-1)
    expected = torch.einsum('bhqk,bhke->bqhe', weights, value).flatten(2)
    upstream = torch.randn(expected.shape, generator=generator).to(dtype)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention, 'MAX_KEPT_LOGITS', limit)
        patch.setattr(attention, 'LOGITS_AT_ONCE', limit)
        mixed = attention.attend(*(part.requires_grad_() for part in parts))
        results = [mixed, *torch.autograd.grad(mixed, parts, upstream)]
    oracle = [expected, *torch.autograd.grad(expected, exact, upstream.double())]
    for result, truth in zip(results, oracle, strict=True):
        assert relative_error(result, truth) < (1e-5 if dtype == torch.float32 else 0.05)


@pytest.mark.parametrize('rate', ['drop_path_rate', 'drop_rate'])
def test_a_block_drops_what_mmpretrains_drops(any_size, rate):
    stock, tokens = TransformerEncoderLayer(16, 2, 32, **{rate: 0.5}), torch.randn(8, 5, 16)
    torch.manual_seed(1)
    expected = stock(tokens)
    torch.manual_seed(1)
    torch.testing.assert_close(Block(stock)(tokens), expected)


def kept_bytes(block, tokens):
    storages = {}

    def keep(tensor):
        if not isinstance(tensor, torch.nn.Parameter):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: None), torch.autocast('cpu'):
        block(tokens)
    return sum(storage.nbytes() for storage in storages.values())


def test_a_wide_block_keeps_less_than_mmpretrains():
    stock, tokens = TransformerEncoderLayer(512, 16, 2048), torch.randn(4, 197, 512)
    tokens.requires_grad_()
    assert kept_bytes(Block(copy.deepcopy(stock)), tokens) < 0.6 * kept_bytes(stock, tokens)


def test_the_model_never_waits_for_its_device(monkeypatch):
    """A tensor on the meta device has no values, so any look at one raises."""
    monkeypatch.setattr(torch, 'autocast', lambda *_, **__: nullcontext())  # it refuses that device
    model = tiny_model().to('meta')
    model.progress = 1.0
    sum(model.loss(torch.empty(2, 3, 32, 32, device='meta')).values()).backward()
    assert all(weight.grad is not None for weight in model.parameters() if weight.requires_grad)
