import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch
from hypothesis import settings
from mmengine.registry import DefaultScope

import hpm_mm
from hpm_mm.apis import load_config
from hpm_mm.apis.overrides import apply_options
from hpm_mm.checkpoints import zoo
from hpm_mm.compat.shared_names import shared_by_name
from tests.builders import BENCHMARKS, SHRINKING_OPTIONS, TINY_ARCH, tiny_config, write_photos
from tests.labelled_data import write_class_folders, write_coco, write_label_maps

settings.register_profile('seeded', derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile('seeded')
torch.set_num_threads(1)


def forget_earlier_runs():
    # HPMRunner forgets its namesake by itself, but some tests use a stock Runner.
    for shared in (DefaultScope, *shared_by_name()):
        shared._instance_dict.clear()


@pytest.fixture(autouse=True)
def seeded_in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv('TORCH_HOME', str(tmp_path / 'torch_home'))
    torch.manual_seed(0)
    forget_earlier_runs()


@pytest.fixture(autouse=True)
def releases_forgotten():
    before = dict(zoo.entries())
    yield
    zoo.entries().pop('mine', None)
    zoo.entries().update(before)


@pytest.fixture
def server(tmp_path_factory):
    """Serves its `folder` at its `url` on loopback. With `hangs_up`, only half of each file."""

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            data = source.read()
            output.write(data[: len(data) // 2] if self.server.hangs_up else data)

        def log_request(self, *args):
            self.server.requests.append(self.path)

    folder = tmp_path_factory.mktemp('served')
    with HTTPServer(('127.0.0.1', 0), partial(Handler, directory=folder)) as served:
        served.folder, served.url = folder, f'http://127.0.0.1:{served.server_port}'
        served.requests, served.hangs_up = [], False
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.shutdown()


@pytest.fixture(scope='session')
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp('photos'), count=16)


@pytest.fixture(scope='session')
def config_file(tmp_path_factory, photos):
    """The ViT-B config, shrunk: 4 epochs of 4 steps."""
    path = tmp_path_factory.mktemp('config') / 'tiny.py'
    tiny_config(photos).dump(path)
    return path


@pytest.fixture(scope='session')
def finished_run(tmp_path_factory, config_file):
    """The work dir of `config_file`, with every epoch's checkpoint. Tests must not change it."""
    work_dir = tmp_path_factory.mktemp('run')
    forget_earlier_runs()
    hpm_mm.train(config_file, work_dir=work_dir)
    return work_dir


@pytest.fixture(scope='session')
def labelled(tmp_path_factory):
    """Each task's data. Tests must not change it."""
    classes = write_class_folders(tmp_path_factory.mktemp('classes'))
    boxes = write_coco(tmp_path_factory.mktemp('boxes'))
    regions = write_label_maps(tmp_path_factory.mktemp('regions'))
    return dict(classify=classes, probe=classes, detect=boxes, segment=regions)


@pytest.fixture
def benchmark(finished_run, labelled):
    """Writes a task's ViT-B config, shrunk by options alone, with 4 steps of 2 images."""

    def write(task, name=None, **more):
        cfg = load_config(name or BENCHMARKS[task])
        options = {
            'data_root': str(labelled[task]),
            'model.backbone.init_cfg.checkpoint': str(finished_run),
            'model.backbone.arch': TINY_ARCH,
            'model.backbone.patch_size': 8,
            'model.backbone.img_size': 48,
            'train_dataloader.batch_size': 2,
            'optim_wrapper.precision': 'float32',
            'default_hooks.checkpoint.interval': 1,
            'default_hooks.checkpoint.max_keep_ckpts': -1,
            'default_hooks.results.num_pictures': 1,
            **{f'{split}_dataloader.num_workers': 0 for split in ('train', 'val', 'test')},
            **SHRINKING_OPTIONS[task],
        }
        apply_options(cfg, options | more)
        cfg.dump(f'{task}.py')
        return f'{task}.py'

    return write


@pytest.fixture
def env():
    """Where the ranks of a launcher meet."""
    with socket.socket() as listener:
        listener.bind(('127.0.0.1', 0))
        port = str(listener.getsockname()[1])
    return dict(PORT=port, MASTER_PORT=port, MASTER_ADDR='127.0.0.1')
