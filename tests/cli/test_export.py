"""Exports load in the real libraries, and give our features."""

from pathlib import Path

import mmpretrain
import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS, DefaultScope
from PIL import Image

from hpm_mm import load_model
from hpm_mm.checkpoints.exports import FORMATS
from tests.builders import (
    TINY_ARCH,
    assert_identical,
    error_of,
    hpm,
    read_raw,
    save_model,
    tiny_model,
)
from tests.foreign_files import facebook_mae, shaken

MEAN, STD = [10.0, 20.0, 30.0], [50.0, 60.0, 70.0]
SIZES = [(32, 32), (16, 48)]


def saved(size=(32, 32), **backbone):
    normalization = dict(mean=MEAN, std=STD) if 'in_channels' not in backbone else {}
    model = shaken(tiny_model(dict(img_size=size, **backbone), data_preprocessor=normalization))
    save_model(model)
    return model


def printed_code(capsys):
    return capsys.readouterr().out.partition('To load it:\n')[2]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize('out', ['out', "it's.safetensors"])
@pytest.mark.parametrize(('size', 'more'), [(SIZES[0], {}), (SIZES[1], dict(in_channels=1))])
def test_timm_loads_it_as_printed(capsys, out, size, more):
    timm = pytest.importorskip('timm')
    model = saved(size, **more)
    hpm('export', 'model.pth', out, '--to', 'timm')
    theirs = eval(printed_code(capsys).splitlines()[0], dict(timm=timm)).eval()
    images = torch.randn(2, model.backbone.in_channels, *size)
    assert_close(theirs.forward_features(images), model.extract_feat(images)[-1])
    if out == 'out' and not more:
        data = timm.data.resolve_model_data_config(theirs)
        assert_close(255 * torch.tensor([data['mean'], data['std']]), torch.tensor([MEAN, STD]))


@pytest.mark.parametrize('size', SIZES)
def test_transformers_loads_it_with_its_preprocessing(size):
    transformers = pytest.importorskip('transformers')
    model = saved(size)
    hpm('export', 'model.pth', 'out', '--to', 'transformers')
    theirs, report = transformers.ViTModel.from_pretrained(
        'out', add_pooling_layer=False, output_loading_info=True
    )
    assert not any(report.values())
    pixels = torch.randint(256, (3, *size), dtype=torch.uint8)
    processor = transformers.AutoImageProcessor.from_pretrained('out')
    inputs = processor(Image.fromarray(pixels.permute(1, 2, 0).numpy()), return_tensors='pt')
    expected = model.extract_feat(model.data_preprocessor.normalize(pixels[None]))[-1]
    assert_close(theirs(**inputs).last_hidden_state, expected)


@pytest.mark.parametrize(('size', 'used'), [(SIZES[0], (64, 64)), (SIZES[1], SIZES[1])])
def test_mmsegs_stock_backbone_loads_it_as_printed(capsys, size, used):
    from mmseg.registry import MODELS as SEG_MODELS

    model = saved(size)
    hpm('export', 'model.pth', 'out.pth', '--to', 'mmseg')
    exec(printed_code(capsys), config := {})
    assert config['data_preprocessor'] == dict(mean=MEAN, std=STD, bgr_to_rgb=True)
    theirs = SEG_MODELS.build(dict(config['backbone'], img_size=used, final_norm=True))
    theirs.init_weights()
    theirs.eval()
    images = torch.randn(2, 3, *used)
    assert_close(theirs(images)[0].flatten(2).mT, model.extract_feat(images)[-1][:, 1:])


def test_vitdet_gets_timms_names_under_model(capsys):
    timm = pytest.importorskip('timm')
    model = saved(SIZES[1])
    assert '--img-size 48' in error_of(capsys, 'export', 'model.pth', 'a.pth', '--to', 'vitdet')
    assert sorted(path.name for path in Path().iterdir()) == ['model.pth']
    hpm('export', 'model.pth', 'a.pth', '--to', 'vitdet', '--img-size', 48)
    theirs = timm.models.VisionTransformer(48, 8, num_classes=0, embed_dim=32, depth=2, num_heads=2)
    theirs.load_state_dict(read_raw('a.pth')['model'])
    images = torch.randn(2, 3, 48, 48)
    assert_close(theirs.eval().forward_features(images), model.extract_feat(images)[-1])


@pytest.mark.parametrize('to', FORMATS)
@pytest.mark.parametrize('flags', [[], ['--teacher']])
def test_an_export_comes_back_whole(to, flags):
    model = saved()
    hpm('export', 'model.pth', 'out', '--to', to, *flags)
    again = load_model(next(Path('out').glob('*.pth'), 'out'))
    source = model.teacher if flags else model
    assert_identical(again.backbone.state_dict(), source.backbone.state_dict())
    assert again.settings == {part: model.settings[part] for part in again.settings}


def test_nothing_is_overwritten_and_mistakes_are_named(capsys):
    saved()
    before = Path('model.pth').read_bytes()
    for arguments, message in [
        (['model.pth', 'model.pth', '--to', 'mmseg'], 'already exists'),
        (['model.pth', '.', '--to', 'timm'], 'already exists'),
        (['model.pth', '', '--to', 'mmseg'], 'is empty'),
        (['model.pth', 'a.pth', '--to', 'transformers'], 'is a folder, not a .pth file'),
        (['model.pth', 'a', '--to', 'timm', '--img-size', 30], 'nearest valid size is 32x32'),
        ([facebook_mae('mae.pth'), 'a', '--to', 'timm', '--teacher'], 'holds no teacher'),
    ]:
        assert message in error_of(capsys, 'export', *arguments)
    assert Path('model.pth').read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ['mae.pth', 'model.pth']


def test_a_stock_mmpretrain_config_loads_a_training_checkpoint_as_it_is(finished_run):
    configs = Path(mmpretrain.__file__).parent / '.mim' / 'configs'
    cfg = Config.fromfile(configs / 'mae/benchmarks/vit-base-p16_8xb128-coslr-100e_in1k.py')
    cfg.model.backbone.update(img_size=32, patch_size=8)
    cfg.model.backbone.arch = dict(TINY_ARCH, feedforward_channels=128)
    cfg.model.backbone.init_cfg.checkpoint = str(finished_run / 'epoch_4.pth')
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        theirs = MODELS.build(cfg.model)
        theirs.init_weights()
    ours = load_model(finished_run).backbone.state_dict()
    weights = {k: v for k, v in theirs.backbone.state_dict().items() if not k.startswith('ln2')}
    assert_identical(weights, {k: v for k, v in ours.items() if not k.startswith('ln1')})
