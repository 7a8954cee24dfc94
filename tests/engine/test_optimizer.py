from unittest import mock

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from torch import nn

from hpm_mm.engine.optimizer import HPMOptimWrapperConstructor, has_fused_adamw
from hpm_mm.engine.precision import resolve_precision
from tests.builders import tiny_model


def build(model, precision):
    optimizer = dict(type='AdamW', lr=1e-3, weight_decay=0.05)
    config = dict(constructor=HPMOptimWrapperConstructor, optimizer=optimizer, precision=precision)
    return build_optim_wrapper(model, config)


def test_two_groups_hold_the_student_with_no_decay_on_biases_and_norms():
    model = tiny_model()
    groups = build(model, 'float32').optimizer.param_groups
    decay = {id(weight): group['weight_decay'] for group in groups for weight in group['params']}
    assert len(groups) == 2
    assert bool(groups[0]['fused']) == has_fused_adamw(torch.device('cpu'))
    for path, module in model.named_modules():
        for name, weight in module.named_parameters(recurse=False):
            if path.startswith('teacher') or name == 'pos_embed':
                assert id(weight) not in decay
            else:
                is_exempt = name == 'bias' or isinstance(module, nn.LayerNorm)
                assert decay[id(weight)] == (0 if is_exempt else 0.05)


def test_bfloat16_computes_in_16_bits_and_keeps_weights_and_losses_in_32():
    model, seen, losses = tiny_model(), [], {}
    model.neck.embed.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    batch = dict(inputs=torch.randn(4, 3, 32, 32))
    for precision in ('float32', 'bfloat16'):
        wrapper = build(model, precision)
        torch.manual_seed(0)
        with wrapper.optim_context(model):
            losses[precision] = model.loss(batch['inputs'])
    model.train_step(batch, wrapper)
    assert seen == [torch.float32, torch.bfloat16, torch.bfloat16]
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}
    torch.testing.assert_close(losses['bfloat16'], losses['float32'], rtol=0.02, atol=0)


@pytest.mark.parametrize(('has_it', 'expected'), [(True, 'bfloat16'), (False, 'float32')])
def test_auto_precision_on_a_cpu(has_it, expected):
    with mock.patch('torch.cpu._is_avx512_bf16_supported', return_value=has_it, create=True):
        assert resolve_precision('auto', torch.device('cpu')) == expected


@pytest.mark.parametrize(('capability', 'expected'), [((8, 0), 'bfloat16'), ((7, 0), 'float16')])
def test_auto_precision_on_a_gpu(capability, expected):
    with mock.patch('torch.cuda.get_device_capability', return_value=capability):
        assert resolve_precision('auto', torch.device('cuda')) == expected
