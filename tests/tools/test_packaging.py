"""The installed package, away from the checkout."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.builders import BASE_CONFIG, ROOT, run

PIP = [sys.executable, '-m', 'pip']
OFFLINE = ['--no-deps', '--no-build-isolation', '--no-index', '--no-cache-dir']


def from_wheel():
    run(*PIP, 'wheel', *OFFLINE, './source')
    return next(Path().glob('*.whl'))


def from_git():
    git = ['git', '-C', 'source', '-c', 'user.name=test', '-c', 'user.email=test@example.com']
    for command in (['init'], ['add', '.'], ['commit', '--no-gpg-sign', '-m', 'Source']):
        run(*git, *command)
    return f'git+{Path("source").resolve().as_uri()}'


@pytest.mark.parametrize('requirement', [from_wheel, from_git])
def test_the_demo_runs_from_an_install(requirement):
    for folder in ('hpm_mm', 'configs', 'tools'):
        shutil.copytree(ROOT / folder, f'source/{folder}', ignore=shutil.ignore_patterns('*.pyc'))
    for name in ('setup.py', 'pyproject.toml', 'MANIFEST.in', 'README.md', 'model-index.yml'):
        shutil.copy(ROOT / name, 'source')
    site = Path('site').resolve()
    run(*PIP, 'install', *OFFLINE, '--target', site, requirement())
    shutil.rmtree('source')

    output = run(site / 'bin/hpm', 'pretrain', '--epochs', 2, PYTHONPATH=str(site))
    assert str(site / 'hpm_mm/demo_photos') in output
    assert Path('work_dirs/demo/epoch_2.pth').is_file()
    assert (site / 'hpm_mm/demo_photos/CREDITS.md').is_file()
    assert (site / f'hpm_mm/.mim/configs/pretrain/{BASE_CONFIG}.py').is_file()
    assert (site / 'hpm_mm/.mim/tools/dist_train.sh').stat().st_mode & 0o100
