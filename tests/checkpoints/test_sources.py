"""URLs and hub ids, against a server on loopback and a stand-in for the hub."""

import hashlib
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from hpm_mm import UsageError, load_model
from hpm_mm.checkpoints import download, locate_checkpoint
from hpm_mm.checkpoints.public_names import short_name
from hpm_mm.checkpoints.sources import public_name, resolve_source
from tests.builders import GOLDEN, assert_identical
from tests.foreign_files import needs_safe_pickles

WEIGHTS = (GOLDEN / 'format_1.pth').read_bytes()
HASHED = f'model_20270101-{hashlib.sha256(WEIGHTS).hexdigest()[:8]}.pth'


def cached_files():
    return [path for path in Path(torch.hub.get_dir()).rglob('*') if path.is_file()]


@needs_safe_pickles
@pytest.mark.parametrize('name', [HASHED, 'plain.pth', 'run-20270101.pth', 'a b-202701011200.pth'])
def test_a_url_is_downloaded_once(server, name):
    (server.folder / name).write_bytes(WEIGHTS)
    for _ in range(2):
        model = load_model(f'{server.url}/{name}?token=1')
    assert_identical(model.state_dict(), load_model(GOLDEN / 'format_1.pth').state_dict())
    assert len(server.requests) == len(cached_files()) == 1


@needs_safe_pickles
def test_urls_with_one_file_name_do_not_share_a_cache_entry(server):
    for number in (1, 2):
        (server.folder / str(number)).mkdir()
        torch.save(dict(value=number), server.folder / f'{number}/model.pth')
        assert torch.load(locate_checkpoint(f'{server.url}/{number}/model.pth'))['value'] == number


@needs_safe_pickles
@pytest.mark.parametrize(
    ('name', 'served', 'hangs_up', 'message'),
    [
        ('model_20270101-12345678.pth', WEIGHTS, False, 'not the hash in its name'),
        ('model-0badcafe.pth', WEIGHTS, False, 'not the hash in its name'),
        (HASHED, WEIGHTS, True, 'cut short'),
        ('plain.pth', WEIGHTS, True, 'cut short'),
        ('plain.safetensors', b'<html>Sign in</html>', False, 'not a checkpoint'),
        ('absent.pth', None, False, '404'),
    ],
    ids=range(6),
)
def test_a_broken_download_leaves_nothing(server, name, served, hangs_up, message):
    if served:
        (server.folder / name).write_bytes(served)
    server.hangs_up = hangs_up
    with pytest.raises(UsageError, match=message) as error:
        load_model(f'{server.url}/{name}?token=secret')
    assert 'secret' not in str(error.value)
    assert cached_files() == []


@needs_safe_pickles
def test_a_damaged_cache_entry_is_fetched_again(server):
    (server.folder / HASHED).write_bytes(WEIGHTS)
    locate_checkpoint(f'{server.url}/{HASHED}').write_bytes(b'rot')
    assert locate_checkpoint(f'{server.url}/{HASHED}').read_bytes() == WEIGHTS


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Maps a model id to a folder. Its `asked` lists the files that were requested."""

    class Hub(dict):
        asked = ()

    def snapshot_download(repository, revision, allow_patterns, **options):
        models.asked += tuple(allow_patterns)
        return models[repository, revision]

    models = Hub()
    monkeypatch.setattr('huggingface_hub.snapshot_download', snapshot_download)
    download.download_from_hub.cache_clear()
    yield models
    download.download_from_hub.cache_clear()


def test_old_pytorch_takes_only_safetensors_from_afar(server, hub, monkeypatch):
    monkeypatch.setattr(torch, '__version__', '2.5.1')
    (server.folder / HASHED).write_bytes(WEIGHTS)
    hub['someone/model', None] = server.folder
    for source in (f'{server.url}/{HASHED}', 'someone/model'):
        with pytest.raises(UsageError, match='not in safetensors format'):
            load_model(source)
    assert not server.requests
    assert 'pytorch_model.bin' not in hub.asked

    save_file(dict(value=torch.ones(1)), server.folder / 'model.safetensors')
    assert locate_checkpoint(f'{server.url}/model.safetensors').is_file()
    assert locate_checkpoint('someone/model').name == 'model.safetensors'


@needs_safe_pickles
def test_a_release_on_the_hub_loads_by_its_id(hub, tmp_path):
    shutil.copy(GOLDEN / 'format_1.pth', HASHED)
    hub['someone/model', 'v2'] = tmp_path
    assert locate_checkpoint('someone/model@v2') == tmp_path / HASHED
    with pytest.raises(UsageError, match=r'someone/other does not exist here.*Hugging Face'):
        load_model('someone/other')


@pytest.mark.parametrize(
    'source', ['runs/typo', 'work_dirs/typo', 'gone/epoch_3.pth', 'a/b/c', './a', Path('a/b')]
)
def test_a_mistyped_path_does_not_go_to_the_hub(hub, source):
    Path('runs').mkdir()
    with pytest.raises(UsageError, match='does not exist'):
        load_model(source)
    assert not hub.asked


def test_the_ways_to_name_a_hub_model():
    for text in ('a/b', 'hf-hub:a/b', 'https://huggingface.co/a/b'):
        assert resolve_source(text) == 'hf-hub:a/b'
    Path('a/b').mkdir(parents=True)
    assert resolve_source('a/b') == str(Path('a/b').resolve())


def test_a_public_name_has_no_path_and_no_secret(finished_run):
    assert public_name(GOLDEN / 'format_1.pth') == 'format_1.pth'
    assert public_name(finished_run) == f'{finished_run.name}/epoch_4.pth'
    for home in (Path.home(), Path('/home/alice')):
        assert (short_name(home / 'train'), short_name(home)) == ('train', 'unnamed')
    assert public_name('https://me:pw@example.com/a.pth?key=1') == 'https://example.com/a.pth'
