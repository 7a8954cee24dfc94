"""Continuing from a checkpoint."""

import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS

import hpm_mm
from hpm_mm import UsageError, load_model
from hpm_mm.apis import load_config
from hpm_mm.checkpoints import native
from hpm_mm.engine.optimizer import parameter_groups
from hpm_mm.models import HPM
from hpm_mm.models.losses import PREDICTION_LOSSES
from tests.builders import AUTHORS_FILE, assert_identical, error_of, hpm, read_raw
from tests.foreign_files import facebook_mae, shaken

EVERY_STEP = [
    *('default_hooks.logger.interval=1', 'log_processor.window_size=1'),
    *('default_hooks.checkpoint.max_time_share=1', 'default_hooks.checkpoint.max_keep_ckpts=-1'),
    'optim_wrapper.precision=float32',
]


def started(path, new, **backbone):
    settings = load_model(AUTHORS_FILE).settings
    settings['backbone'].update(backbone)
    init_cfg = dict(type='Pretrained', checkpoint=str(path))
    model = HPM(**settings, init_cfg=init_cfg, warm_start=dict(new=new, steps=1))
    model.init_weights()
    return model


def logged(work_dir, name):
    files = sorted(Path(work_dir).glob('*/vis_data/scalars.json'))
    entries = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return [entry[name] for entry in entries if name in entry]


@pytest.mark.parametrize(('with_decoder', 'new'), [(True, 'neck.predictor'), (False, 'neck')])
def test_every_loaded_tensor_survives_init_weights_in_the_teacher_too(with_decoder, new):
    path = facebook_mae('mae.pth', with_decoder)
    weights, saved = started(path, new).state_dict(), load_model(path).state_dict()
    for key, value in saved.items():
        assert_identical(weights[key], value)
        if 'reconstructor' not in key:
            assert_identical(weights[f'teacher.{key}'], value)
    with pytest.raises(UsageError, match=f"missing from it.*warm_start.new='{new}'"):
        started(path, None)


def test_a_new_predictor_starts_from_the_reconstructors_blocks():
    neck = started(facebook_mae('mae.pth'), 'neck.predictor').neck
    assert_identical(neck.predictor.layers.state_dict(), neck.reconstructor.layers.state_dict())


def test_both_position_tables_are_the_files_resized():
    model, saved = started(AUTHORS_FILE, None, img_size=(96, 64)), load_model(AUTHORS_FILE)
    for part in ('backbone', 'neck'):
        old, new = (getattr(each, part).pos_embed[0] for each in (saved, model))
        expected = F.interpolate(old[1:].T.reshape(1, -1, 6, 6), (12, 8), mode='bicubic')
        assert_identical(new[0], old[0])
        torch.testing.assert_close(new[1:], expected[0].flatten(1).T)


@pytest.mark.parametrize(('new', 'loss'), [('neck.predictor', 'loss_pred'), ('neck', 'loss_rec')])
def test_at_first_the_new_part_alone_gets_its_gradient(new, loss):
    model = started(facebook_mae('mae.pth'), new)

    def reached():
        model.zero_grad()
        model.loss(torch.randn(2, 3, 48, 48))[loss].backward()
        return {k for k, p in model.named_parameters() if p.grad is not None and p.grad.any()}

    model.warm_start.step = 1
    assert 'backbone.cls_token' in reached()
    model.warm_start.step = 0
    assert (names := reached()) and all(name.startswith(f'{new}.') for name in names)
    assert model.draw_mask(torch.randn(2, 3, 48, 48), progress=1).num_hard == 0

    groups = parameter_groups(model, lr=1, new_lr_mult=10)
    fast = {id(weight) for group in groups if group['lr'] == 10 for weight in group['params']}
    assert fast == {id(p) for p in model.get_submodule(new).parameters() if p.requires_grad}


def test_masks_stay_random_while_the_predictor_has_no_skill(photos, capsys):
    options = ['--cfg-options', *EVERY_STEP, 'model.warm_start.steps=1']
    hpm('pretrain', photos, '--init', facebook_mae('mae.pth'), '--epochs', 2, *options)
    [run] = Path('work_dirs').iterdir()
    assert min(logged(run, 'loss_pred')) > 0.55
    assert logged(run, 'hard_share') == logged(run, 'teacher_momentum') == [0] * 4
    assert 'All masks were random' in capsys.readouterr().out


@pytest.mark.parametrize(
    ('steps', 'loss', 'shares'),
    [
        # Epochs have 2 steps, so the curriculum has the last 2.5 of 4.
        (3, 0.0, [0, 0, 0, 0.1, 0.3, 0.3, 0.5, 0.5]),
        # A skill of 0.28 takes five steps to raise the average to 0.06.
        (3, 0.5, [0, 0, 0, 0, 0, 0.3, 0.5, 0.5]),
    ],
)
def test_masks_wait_for_the_predictor_and_a_resume_is_exact(
    photos, capsys, monkeypatch, steps, loss, shares
):
    monkeypatch.setitem(PREDICTION_LOSSES, 'relative', lambda scores, _: 0 * scores.sum() + loss)
    command = ['pretrain', photos, '--init', facebook_mae('mae.pth'), '--img-size', '32x64']
    options = ['--cfg-options', *EVERY_STEP, f'model.warm_start.steps={steps}']
    hpm(*command, '--epochs', 4, '--work-dir', 'run', *options)
    assert 'positions resized from 6x6 to 4x8. New: neck.predictor' in capsys.readouterr().out
    assert logged('run', 'hard_share') == pytest.approx(shares)
    first = read_raw('run/epoch_1.pth')['state_dict']
    for key, value in native.part_of(first, 'teacher').items():
        assert_identical(value, first[key])

    Path('mae.pth').unlink()
    hpm('train', 'run/hpm_pretrain.py', '--resume', 'run/epoch_1.pth', '--work-dir', 'rest')
    whole, rest = read_raw('run/epoch_4.pth'), read_raw('rest/epoch_4.pth')
    assert_identical(rest['state_dict'], whole['state_dict'])
    assert logged('rest', 'hard_share') == pytest.approx(shares[2:])
    assert native.header_of(rest)['lineage'] == [dict(name='mae.pth', is_mae=True)]
    hpm(*command, '--epochs', 5, '--work-dir', 'run', '--resume')


def test_an_encoder_alone_stays_put_while_two_ranks_train_its_decoders(photos, capsys):
    path = facebook_mae('mae.pth', with_decoder=False)
    hpm('pretrain', photos, '--init', path, '--epochs', 1, '--gpus', 2, '--work-dir', 'run')
    assert 'ends before the encoder starts to learn' in capsys.readouterr().out
    torch.testing.assert_close(
        load_model('run').backbone.state_dict(), load_model(path).backbone.state_dict()
    )


def test_an_unfinished_start_goes_on_from_a_release(photos):
    options = {'model.data_preprocessor.mean': [1, 2, 3], 'model.warm_start.steps': 5}
    first = hpm_mm.pretrain(photos, init=facebook_mae('mae.pth'), epochs=1, cfg_options=options)
    hpm_mm.publish(first, 'out')
    second = hpm_mm.pretrain(photos, init='out', epochs=1)
    cfg = load_config(second / 'hpm_pretrain.py')
    assert cfg.model.warm_start == dict(new='neck.predictor', steps=3)
    model = MODELS.build(cfg.model)
    model.init_weights()
    assert_identical(model.state_dict(), load_model(first).state_dict())


def test_loaded_weights_are_not_replaced_by_those_that_they_started_from():
    trained, model = shaken(load_model(AUTHORS_FILE)), started(AUTHORS_FILE, None)
    model.is_init = False
    model.load_state_dict(trained.state_dict())
    model.init_weights()
    assert_identical(model.state_dict(), trained.state_dict())


def test_no_key_in_a_file_becomes_code_in_a_config(photos, finished_run, capsys):
    key = "a': open('ran', 'w').close(), 'b"
    checkpoint = read_raw(finished_run / 'epoch_4.pth')
    native.settings_of(checkpoint)['data_preprocessor']['to_rgb'] = {key: 1}
    checkpoint['meta']['cfg'] += f'\nrandomness = {{{key!r}: 1}}'
    torch.save(checkpoint, 'odd.pth')
    hpm_mm.pretrain(photos, init='odd.pth', epochs=1)
    assert 'cannot be saved with the key' in error_of(capsys, 'publish', 'odd.pth', 'out')
    assert not Path('ran').exists()


def test_our_own_run_gives_its_shape_and_needs_no_warm_start(photos, finished_run):
    cfg = load_config(hpm_mm.pretrain(photos, init=finished_run, epochs=1) / 'hpm_pretrain.py')
    assert cfg.model.init_cfg.checkpoint == str(finished_run / 'epoch_4.pth')
    assert cfg.model.warm_start == dict(new=None, steps=0)
    assert load_model(cfg.work_dir).settings == load_model(finished_run).settings


def test_what_init_cannot_do_is_refused(photos, finished_run, capsys):
    start = ['--init', AUTHORS_FILE]
    for arguments, message in [
        ([photos, *start, '--model', 'base'], 'Leave out --model'),
        ([photos, *start, '--patch-size', 16], 'patches of 8'),
        ([photos, *start, '--img-size', 50], 'nearest valid size is 48x48'),
        ([photos, *start, '--cfg-options', 'model.neck.num_heads=1'], 'neck.num_heads'),
        ([photos, '--init', ''], 'path is empty'),
        ([photos, '--init', 'absent.pth'], 'does not exist'),
        (start, 'needs IMAGES'),
    ]:
        assert message in error_of(capsys, 'pretrain', *arguments)
