"""Runs the code blocks of the README and the manual, shrunk."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from mmengine.registry import DefaultScope

from hpm_mm.apis import load_config, register_release
from hpm_mm.cli import build_parser
from tests.builders import ROOT, SHRINKING_OPTIONS, TINY_ARCH, TINY_NECK, environment, hpm

PAGES = ['README.md', *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob('docs/**/*.md'))]
# Each of these only writes its call down.
STAND_INS = ['hpm', 'python', *(f'tools/{tool.name}' for tool in ROOT.glob('tools/*.*')), 'make']
RECORDER = """#!/usr/bin/env bash
[[ $1 == config ]] && exec {hpm} "$@"
printf '%q ' "${{HPM_ZOO:-}}" "${{0##*/}}" "$@" >> calls
echo >> calls
"""


def blocks_of(page):
    text = (ROOT / page).read_text(encoding='utf-8')
    return re.findall(r'^```(bash|python)\n(.*?)^```', text, re.DOTALL | re.MULTILINE)


def calls_in(script):
    """What a real shell makes of `script`: (HPM_ZOO, program, arguments) for each command."""
    real = subprocess.check_output(['bash', '-c', 'command -v hpm'], env=environment(), text=True)
    for name in STAND_INS:
        path = Path(name if '/' in name else f'bin/{name}')
        path.parent.mkdir(exist_ok=True)
        path.write_text(RECORDER.format(hpm=shlex.quote(real.strip())))
        path.chmod(0o755)
    Path('calls').write_text('')
    env = dict(os.environ, PATH=f'{Path("bin").resolve()}{os.pathsep}{os.environ["PATH"]}')
    subprocess.run(['bash', '-euc', script], env=env, check=True)
    lines = map(shlex.split, Path('calls').read_text().splitlines())
    return [(zoo, program, arguments) for zoo, program, *arguments in lines]


def as_hpm_command(program, arguments):
    """A launcher's call as one process would make it."""
    if program == 'python':
        program, *arguments = [Path(arguments[0]).name, *arguments[1:]]
    match program, arguments:
        case 'dist_train.sh', [config, _, *more]:
            return ['train', config, *more]
        case 'dist_test.sh', [config, checkpoint, _, *more]:
            return ['test', config, checkpoint, *more]
        case 'slurm_train.sh', [_, _, config, work_dir]:
            return ['train', config, '--work-dir', work_dir]
    return arguments if program == 'hpm' else [Path(program).stem, *arguments]


def shrinking_options(config):
    """What makes a full-size config train in a second."""
    cfg = load_config(config)
    options = {
        **{f'model.backbone.arch.{key}': value for key, value in TINY_ARCH.items()},
        'model.backbone.patch_size': 8,
        'model.backbone.img_size': 32,
        'train_dataloader.batch_size': 2,
        'train_dataloader.num_workers': 0,
        'optim_wrapper.accumulative_counts': 1,
        'optim_wrapper.precision': 'float32',
    }
    if cfg.model.type == 'HPM':
        options |= {f'model.neck.{key}': value for key, value in TINY_NECK.items()}
        options |= {'train_cfg.max_epochs': 1}
    else:
        task = dict(mmdet='detect', mmseg='segment', mmpretrain='classify')[cfg.default_scope]
        # The folder's name says that its labels are ADE20k's, and the config has those classes.
        options |= {'train_cfg.max_iters': 4} if task == 'segment' else SHRINKING_OPTIONS[task]
        options |= {'val_dataloader.num_workers': 0, 'test_dataloader.num_workers': 0}
    return ['--cfg-options', *(f'{key}={value}' for key, value in options.items())]


def shrunk(command):
    small_model = ['--img-size=32', '--patch-size=8', '--cfg-options']
    small_model += [f'model.backbone.arch.{key}={value}' for key, value in TINY_ARCH.items()]
    small_model += [f'model.neck.{key}={value}' for key, value in TINY_NECK.items()]
    match command:
        case ['pretrain', *_]:
            return [*command, '--epochs=1', '--gpus=1', *small_model * ('--init' not in command)]
        case ['compare', *_]:
            return [*command, '--epochs=1', '--seeds=1', '--batch-size=4', '--gpus=1', *small_model]
        case ['finetune', *_]:
            return [*command, '--epochs=1', '--img-size=32']
        case ['knn', *_]:
            return [*command, '--gpus=1']
        case ['train' | 'test', config, *_]:
            return [*command, *shrinking_options(config)]
    return command


def run_block(language, code):
    """A block that is headed by a file's name is saved under it."""
    if language == 'bash':
        for zoo, program, arguments in calls_in(code):
            _run_call(zoo, program, arguments)
    elif named := re.match(r'# (\w+\.py)\n', code):
        Path(named[1]).write_text(code)
    else:
        DefaultScope._instance_dict.clear()  # each is a program of its own
        exec(re.sub(r'epoch_\d+', 'epoch_1', code), {})


def _run_call(zoo, program, arguments):
    if program == 'make':  # it would install everything again
        subprocess.run(['make', '--dry-run', '-C', ROOT, *arguments], check=True)
        return
    command = as_hpm_command(program, arguments)
    if command[0] == 'benchmark':  # test_benchmark.py runs each of its works
        build_parser().parse_args(command)
        return
    if zoo:  # as a new process would at its start
        register_release(zoo)
    hpm(*shrunk(command))
