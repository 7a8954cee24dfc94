"""The fast recipe."""

import pytest
import torch

import hpm_mm
from hpm_mm.apis import load_config
from tests.builders import (
    PLAIN_MAE,
    assert_identical,
    error_of,
    hpm,
    read_raw,
    save_model,
    tiny_model,
)

SMALL = ['--img-size', 16, '--epochs', 1]


def depths(model):
    decoders = model.neck.reconstructor, model.neck.predictor, model.teacher.neck.predictor
    return [len(decoder.layers) for decoder in decoders]


def test_a_fast_run_resumes_loads_and_is_published_as_one(photos):
    hpm('pretrain', photos, '--fast', *SMALL, '--work-dir=run')
    hpm('pretrain', '--resume', '--epochs=2', '--work-dir=run')
    model = hpm_mm.load_model('run')
    assert depths(model) == [4, 2, 2]
    assert model.masking.learned

    weights = hpm_mm.publish('run', 'release')
    assert weights.name.startswith('hpm_vit-tiny-p2-fast_2e_')
    assert 'fast recipe' in (weights.parent / 'README.md').read_text()
    assert '-fast_encoder' in hpm_mm.publish(weights, 'encoder', encoder_only=True).name
    assert_identical(hpm_mm.load_model(weights).neck.state_dict(), model.neck.state_dict())


def test_a_run_cannot_turn_fast(photos, capsys):
    hpm('pretrain', photos, *SMALL, '--work-dir=run')
    message = error_of(capsys, 'pretrain', photos, '--fast', '--resume', '--work-dir=run')
    assert 'was started without --fast' in message


@pytest.mark.parametrize('size', ['base', 'large'])
def test_the_configs_differ_from_the_papers_as_the_option_does(size):
    paper, fast = (
        load_config(f'hpm_vit-{size}-p16{tag}_8xb256-amp-coslr-200e_in1k') for tag in ('', '-fast')
    )
    paper.model.neck.predictor_layers = hpm_mm.apis.pretraining.FAST_PREDICTOR_LAYERS
    assert fast.to_dict() == paper.to_dict()


@pytest.mark.parametrize(
    ('saved', 'flags', 'is_new'), [(None, ['--fast'], True), (2, ['--fast'], False), (2, [], False)]
)
def test_init_keeps_a_predictor_of_the_right_depth(photos, saved, flags, is_new):
    start = tiny_model(neck=dict(embed_dims=32, num_layers=3, num_heads=2, predictor_layers=saved))
    frozen = ['--cfg-options', 'optim_wrapper.optimizer.lr=0.0']
    hpm(
        'pretrain',
        photos,
        '--init',
        save_model(start),
        *flags,
        '--epochs=1',
        '--work-dir=run',
        *frozen,
    )

    model = hpm_mm.load_model('run')
    assert depths(model) == [3, 2, 2]
    source = start.neck.reconstructor if is_new else start.neck.predictor
    assert_identical(model.neck.predictor.layers.state_dict(), source.layers[:2].state_dict())
    assert model.neck.predictor.output.weight.equal(start.neck.predictor.output.weight) != is_new


@pytest.mark.parametrize(('left', 'new', 'steps'), [(0, 'neck.predictor', 50), (9, 'neck', 300)])
def test_init_from_an_unfinished_start_shields_what_it_renews(photos, left, new, steps):
    contents = read_raw(save_model(tiny_model()))
    contents['meta']['hpm_mm']['warm_start'] = dict(new='neck', steps=left, skill=0.0)
    torch.save(contents, 'start.pth')
    run = hpm_mm.pretrain(photos, init='start.pth', fast=True, epochs=1)
    assert load_config(run / 'hpm_pretrain.py').model.warm_start == dict(new=new, steps=steps)


def test_bare_weights_show_their_depth_and_a_plain_mae_is_not_called_fast():
    neck = dict(embed_dims=32, num_layers=3, num_heads=1, predictor_layers=2)
    torch.save(tiny_model(neck=neck).state_dict(), 'bare.pth')
    with pytest.warns(UserWarning, match='does not record'):
        model = hpm_mm.load_model('bare.pth', backbone=dict(arch=dict(num_heads=2)))
    assert depths(model) == [3, 2, 2]
    assert 'fast' not in hpm_mm.publish(save_model(tiny_model(neck=neck, **PLAIN_MAE)), 'out').name
