"""Releases, and the loop from publishing to fine-tuning by name."""

import datetime
import hashlib
import json
import os
import re
import shutil
import sys
from pathlib import Path

import mmpretrain
import pytest
import torch
import yaml

import hpm_mm
from hpm_mm import UsageError, load_model
from hpm_mm.apis import load_config
from hpm_mm.apis.publishing.public_config import public_config
from tests.builders import (
    AUTHORS_FILE,
    BASE_CONFIG,
    GOLDEN,
    assert_identical,
    error_of,
    hpm,
    read_raw,
    run,
)
from tests.foreign_files import facebook_mae, needs_safe_pickles


def entry_of(folder):
    [entry] = yaml.safe_load(Path(folder, 'metafile.yml').read_text())['Models']
    return entry


def card_of(folder):
    return Path(folder, 'README.md').read_text()


def student_of(model):
    return {key: value for key, value in model.state_dict().items() if 'teacher' not in key}


def test_a_release_has_the_student_its_record_and_a_hashed_name(finished_run, photos):
    weights = hpm_mm.publish(finished_run, 'out')
    name = f'hpm_vit-d32-l2-p8_4e_{photos.name}'
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()
    assert weights.name == f'{name}_{datetime.date.today():%Y%m%d}-{digest[:8]}.pth'
    assert set(os.listdir('out')) == {
        *(weights.name, f'{name}.py', f'{name}.log', 'metafile.yml', 'README.md')
    }
    assert read_raw(weights).keys() == {'state_dict', 'meta'}
    assert_identical(read_raw(weights)['state_dict'], student_of(load_model(finished_run)))
    code = 'import sys, torch; torch.load(sys.argv[1], weights_only=True); print(*sys.modules)'
    assert 'mmengine' not in run(sys.executable, '-c', code, weights)

    [scalars] = finished_run.glob('*/vis_data/scalars.json')
    *_, last = (
        each for each in map(json.loads, scalars.read_text().splitlines()) if 'loss' in each
    )
    entry = entry_of('out')
    assert entry['Results'][0]['Metrics']['loss_rec'] == last['loss_rec']
    assert (entry['Metadata']['Epochs'], entry['Metadata']['Batch Size']) == (4, 4)
    assert Path(f'out/{name}.log').read_text().count('Epoch(train)') == 4
    for fact in ('16 images', '4 of 4', 'from random weights', digest):
        assert fact in card_of('out')


def test_a_release_can_be_visualised_continued_and_trained_again(finished_run, photos):
    weights = hpm_mm.publish(finished_run, 'out', name='mine')
    [panel] = hpm_mm.visualize('out', photos / '1.png', 'panels')
    assert panel.is_file()
    continued = hpm_mm.pretrain(photos, init='out', epochs=1)
    hpm_mm.publish(continued, 'second')
    assert entry_of('second')['Metadata']['Started From'] == [weights.name]

    shutil.copytree(photos, f'data/{photos.name}')
    hpm('train', 'out/mine.py', '--work-dir', 'again')
    assert_identical(load_model('again').state_dict(), load_model(finished_run).state_dict())


def test_the_options_keep_the_encoder_or_take_the_teacher(finished_run):
    model = load_model(finished_run)
    hpm('publish', finished_run, 'out', '--encoder-only', '--teacher', '--name', 'mine')
    assert_identical(
        load_model('out').state_dict(),
        {f'backbone.{key}': value for key, value in model.teacher.backbone.state_dict().items()},
    )
    hpm_mm.register_release('out')
    built = mmpretrain.get_model('mine', pretrained=True)
    assert_identical(built.state_dict(), load_model('out').state_dict())


@pytest.mark.parametrize('source', [AUTHORS_FILE, GOLDEN / 'format_1.pth'])
def test_publishing_converts_the_authors_file_and_opens_version_1(source):
    hpm('publish', source, 'out', '--name', 'mine', '--cfg-options', 'model.head.norm_pix=True')
    assert_identical(student_of(load_model('out')), student_of(load_model(source)))
    assert load_model('out').head.norm_pix
    assert load_config('out/mine.py').model.head.norm_pix
    assert entry_of('out')['Results'] is None


def test_nothing_private_gets_out(photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / 'private-client' / 'a|b `x` <i>')
    (folder / 'private-name.jpg').touch()
    start = facebook_mae(tmp_path / 'private-client' / 'mae.pth')
    backends = [dict(type='LocalVisBackend', scalar_save_file='scalars.json', save_dir='private-x')]
    work_dir = hpm_mm.pretrain(
        folder, init=start, epochs=1, cfg_options={'visualizer.vis_backends': backends}
    )
    hpm_mm.publish(work_dir, 'out')
    for file in Path('out').iterdir():
        assert not re.search(b'private|' + re.escape(bytes(tmp_path)), file.read_bytes()), file
    assert '`` a|b `x` <i> ``' in card_of('out')
    assert 'non-commercial' in card_of('out')
    config = load_config(next(Path('out').glob('*.py')))
    assert config.train_dataloader.dataset.data_root == 'data/a|b `x` <i>'


@pytest.mark.parametrize(
    ('task', 'metric', 'zoo_name', 'scale'),
    [
        ('classify', 'accuracy/top1', 'Top 1 Accuracy', 1),
        ('detect', 'coco/bbox_mAP', 'box AP', 100),
        ('segment', 'mIoU', 'mIoU', 1),
    ],
)
def test_a_fine_tuned_release_has_its_scores_and_its_card_works(
    benchmark, labelled, photos, monkeypatch, task, metric, zoo_name, scale
):
    classes = {'model.head.num_classes': 3, 'model.data_preprocessor.num_classes': 3}
    classes |= {'val_evaluator.topk': (1,), 'test_evaluator.topk': (1,)}
    hpm('train', benchmark(task, **classes if task == 'classify' else {}), '--work-dir', 'run')
    scores = json.loads(Path('run/metrics.json').read_text())
    Path('run/metrics.json').write_text(json.dumps({metric: -1}))  # as a test on other data would
    hpm('publish', 'run', 'out', '--name', 'mine')
    published = entry_of('out')['Results'][0]['Metrics'][zoo_name]
    assert published == pytest.approx(scale * scores[metric], abs=1e-4)
    assert 'epoch_4.pth' in card_of('out')

    hpm_mm.register_release('out')
    options = {'data_root': str(labelled[task])}
    again = hpm_mm.evaluate('mine', 'mine', work_dir='test', cfg_options=options)
    assert again[metric] == scores[metric]
    shutil.copy(photos / '1.png', 'out/a.jpg')
    monkeypatch.chdir('out')
    exec(re.search(r'```python\n(.*?)```', card_of('.'), re.DOTALL)[1], {})


def test_an_earlier_checkpoint_does_not_get_the_last_ones_scores(finished_run, labelled):
    shutil.copytree(finished_run, 'run')
    score = hpm_mm.knn('run', labelled['classify'], work_dir='beside')['accuracy/top1']
    hpm_mm.knn(AUTHORS_FILE, labelled['classify'], work_dir='run')
    hpm_mm.publish('run', 'last')
    hpm_mm.publish('run/epoch_2.pth', 'early')
    [_, knn] = entry_of('last')['Results']
    assert (knn['Dataset'], knn['Metrics']['accuracy/top1']) == (labelled['classify'].name, score)
    assert len(entry_of('early')['Results']) == 1
    assert '2 of 4' in card_of('early')

    hpm_mm.publish('last', 'again', url='https://example.com')
    assert entry_of('again')['Results'] == entry_of('last')['Results']
    first, second = (next(Path(name).glob('*.log')).read_text() for name in ('last', 'again'))
    assert first == second


def test_a_config_loses_secrets_and_a_users_own_variables():
    hook = dict(api_key='a', bucket='s3://me:pw@b/x', store='file:///home/me/runs', every=2)
    dataset = dict(data_root='/home/me/images', ann_file='/home/me/images/a.json', classes=['/m/1'])
    config = dict(custom_hooks=[hook], note='in /home/me', val_dataloader=dict(dataset=dataset))
    assert public_config(config, []) == dict(
        custom_hooks=[dict(api_key=None, bucket='s3://b/x', store='runs', every=2)],
        val_dataloader=dict(
            dataset=dict(data_root='data/images', ann_file='a.json', classes=['/m/1'])
        ),
    )


def test_mistakes_leave_everything_as_it_was(finished_run, capsys):
    Path('used').mkdir()
    Path('used/notes.txt').touch()
    for arguments, message in [
        (['used'], 'already exists'),
        (['out', '--name', '../up'], 'lower-case letters'),
        (['out', '--url', 'https://me:pw@example.com'], 'no login'),
        (['out', '--cfg-options', 'work_dir=a'], 'only settings of the model'),
        (['out', '--cfg-options', 'model.neck.embed_dims=64'], 'does not fit'),
    ]:
        assert message in error_of(capsys, 'publish', finished_run, *arguments)
    assert list(Path().rglob('*')) == [Path('used'), Path('used/notes.txt')]


@needs_safe_pickles
def test_publish_register_download_by_name_and_fine_tune(finished_run, labelled, server):
    weights = hpm_mm.publish(finished_run, 'out', name='mine', url=f'{server.url}/')
    original = weights.read_bytes()
    weights.unlink()
    assert hpm_mm.register_release('out') == ['mine']

    (server.folder / weights.name).write_bytes(original.replace(b'relative', b'absolute'))
    for load in (load_model, lambda name: mmpretrain.get_model(name, pretrained=True)):
        with pytest.raises(UsageError, match='not the hash in its name'):
            load('mine')
    (server.folder / weights.name).write_bytes(original)
    expected = student_of(load_model(finished_run))
    assert_identical(student_of(mmpretrain.get_model('mine', pretrained=True)), expected)

    command = ['hpm', 'finetune', 'probe', 'mine', labelled['probe'], '--epochs', 1]
    run(*command, '--work-dir', 'run', HPM_ZOO=os.path.abspath('out'))
    tuned = read_raw('run/epoch_1.pth')['state_dict']
    assert_identical(tuned['backbone.cls_token'], expected['backbone.cls_token'])
    assert len(server.requests) == 3


def test_a_release_may_fill_an_empty_entry_but_not_replace_another(finished_run):
    hpm_mm.publish(finished_run, 'zoo/first', name=BASE_CONFIG)
    for _ in range(2):
        assert hpm_mm.register_release('zoo') == [BASE_CONFIG]
    assert load_model(BASE_CONFIG).backbone.embed_dims == 32
    hpm_mm.publish(AUTHORS_FILE, 'second', name=BASE_CONFIG)
    with pytest.raises(UsageError, match='is taken by'):
        hpm_mm.register_release('second')
    hpm_mm.publish(AUTHORS_FILE, 'third', name='resnet50_8xb32_in1k')
    with pytest.raises(UsageError, match='is taken by'):
        hpm_mm.register_release('third')
    with pytest.raises(UsageError, match='holds no metafile'):
        hpm_mm.register_release('absent')


def test_a_changed_release_folder_is_refused(finished_run):
    weights = hpm_mm.publish(finished_run, 'out')
    torch.save(read_raw(finished_run / 'epoch_1.pth'), weights)
    with pytest.raises(UsageError, match='lacks the hash in its name'):
        load_model('out')
