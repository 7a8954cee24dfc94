import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from hpm_mm import UsageError, load_model
from hpm_mm.checkpoints import latest_checkpoint, native
from tests.builders import AUTHORS_FILE, GOLDEN, assert_identical, read_raw, save_model, tiny_model


def test_a_saved_model_comes_back_whole():
    model = tiny_model(
        dict(img_size=(16, 32), patch_size=4, in_channels=1),
        head=dict(pred_loss='absolute', norm_pix=True),
        masking=dict(ratio=0.5, hard_share=(0.2, 0.9), pick='easiest'),
        data_preprocessor=dict(mean=[10.0], std=[4.0]),
    )
    torch.nn.init.normal_(model.teacher.backbone.cls_token)
    loaded = load_model(save_model(model))
    loaded.init_weights()
    assert not loaded.training
    assert_identical(loaded.state_dict(), model.state_dict())

    def step(model):
        torch.manual_seed(1)
        return model.loss(model.data_preprocessor.normalize(torch.rand(2, 1, 16, 32)))

    assert_identical(step(loaded), step(model))


def test_format_version_1_still_opens():
    model = load_model(GOLDEN / 'format_1.pth')
    expected = np.load(GOLDEN / 'format_1.npz')
    images = model.data_preprocessor.normalize(torch.tensor(expected['pixels']))
    np.testing.assert_allclose(
        model.extract_feat(images)[-1].detach(), expected['tokens'], atol=1e-4
    )
    np.testing.assert_allclose(model.predict_difficulty(images), expected['scores'], atol=1e-5)


def test_a_later_format_asks_for_an_upgrade():
    checkpoint = read_raw(GOLDEN / 'format_1.pth')
    checkpoint['meta']['hpm_mm']['format_version'] += 100
    torch.save(checkpoint, 'later.pth')
    with pytest.raises(UsageError, match='Upgrade hpm_mm'):
        load_model('later.pth')


def edited_authors_file(keep=lambda key: True, **entries):
    checkpoint = read_raw(AUTHORS_FILE)
    checkpoint['state_dict'] = {k: v for k, v in checkpoint['state_dict'].items() if keep(k)}
    torch.save({**checkpoint, **entries}, 'edited.pth')
    return 'edited.pth'


def test_an_authors_file_without_a_teacher_gets_the_student():
    model = load_model(edited_authors_file(ema_state_dict=None))
    assert_identical(model.teacher.backbone.state_dict(), model.backbone.state_dict())


def test_an_authors_file_without_a_predictor_is_plain_mae():
    model = load_model(edited_authors_file(lambda key: 'losspred' not in key))
    assert model.teacher is None
    with pytest.raises(UsageError, match='no loss predictor'):
        model.predict_difficulty(torch.zeros(1, 3, 48, 48))


@pytest.mark.parametrize(
    ('lost', 'message'),
    [
        ('module.blocks.0.', 'missing from it: backbone.layers.0'),
        ('decoder_embed', 'decoder_embed'),
    ],
)
def test_missing_tensors_are_named(lost, message):
    with pytest.raises(UsageError, match=message):
        load_model(edited_authors_file(lambda key: lost not in key))


def test_a_guessed_head_count_can_be_overridden():
    model = load_model(AUTHORS_FILE, backbone=dict(arch=dict(num_heads=4)))
    assert model.backbone.layers[0].attn.num_heads == 4


def test_another_shape_is_named():
    with pytest.raises(UsageError, match=r'backbone.pos_embed \(\(1, 37, 128\) in the file'):
        load_model(AUTHORS_FILE, backbone=dict(img_size=64))


@pytest.mark.parametrize(
    ('source', 'message'),
    [
        ('', 'path is empty'),
        ('absent.pth', 'absent.pth does not exist'),
        ('.', 'holds no checkpoint'),
        ('cut.pth', 'cut.pth is damaged'),
        ('text.pth', 'text.pth is'),
        ('other.pth', 'neither'),
    ],
)
def test_a_wrong_source_is_named(source, message):
    Path('cut.pth').write_bytes(AUTHORS_FILE.read_bytes()[:100_000])
    Path('text.pth').write_text('<html>Not found</html>')
    torch.save({'weights': torch.ones(1)}, 'other.pth')
    with pytest.raises(UsageError, match=message):
        load_model(source)


def test_pickled_objects_are_not_run():
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ('ran',)

    with pytest.raises(UsageError, match='never opened'):
        load_model(edited_authors_file(args=MakesFolder()))
    assert not Path('ran').exists()


def test_a_file_cannot_name_code_to_call():
    checkpoint = read_raw(save_model(tiny_model()))
    checkpoint['meta']['hpm_mm']['model']['masking'] = dict(type='os.makedirs', name='ran')
    torch.save(checkpoint, 'model.pth')
    with pytest.raises(UsageError, match='name'):
        load_model('model.pth')
    assert not Path('ran').exists()


def test_a_copied_work_dir_uses_its_own_checkpoint(finished_run):
    copy = Path(shutil.copytree(finished_run, 'copy'))
    assert latest_checkpoint(copy) == copy / 'epoch_4.pth'
    (copy / 'last_checkpoint').unlink()
    assert latest_checkpoint(copy) == copy / 'epoch_4.pth'


def test_plain_keeps_values_and_drops_objects():
    state = dict(rate=np.float64(0.5), steps=Counter([3]), sizes=(1, [np.int32(2)]), call=len)
    torch.save(native.plain(state), 'state.pth')
    assert read_raw('state.pth') == dict(rate=0.5, steps={3: 1}, sizes=(1, [2]))
