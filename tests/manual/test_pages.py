import os
import re
import shutil
from pathlib import Path

import pytest

from tests.builders import BASE_CONFIG, ROOT
from tests.manual.pages import PAGES, blocks_of, run_block

# What each page's commands must leave behind.
RESULTS = {
    'README.md': ['panels/b.hpm.png', 'my_release/mask-rcnn_*.pth', 'my_vit/model.safetensors'],
    'docs/architecture.md': ['work_dirs/centre/epoch_1.pth', 'work_dirs/my_photos/epoch_1.pth'],
    'docs/checkpoints.md': [
        'releases/photos/photos-vit_*.pth',
        'work_dirs/my_boxes-*/metrics.json',
    ],
    'docs/comparison.md': ['work_dirs/cifar10-compare/comparison.png', 'ten/epoch_1.pth'],
    'docs/paper.md': ['work_dirs/coco/test/metrics.json', 'work_dirs/ade/metrics.json'],
    'docs/performance.md': [],
    'docs/pretraining.md': ['work_dirs/my_photos-2/epoch_1.pth', 'panels/a.hpm.png'],
    'docs/transfer.md': ['work_dirs/my_regions-segment/metrics.json', 'work_dirs/*-knn/knn.jsonl'],
    'docs/reference/ablations.md': ['work_dirs/dino-pred-ade20k/metrics.json'],
    'docs/reference/configs.md': ['mine.py', 'WORK_DIR/epoch_1.pth'],
    'docs/reference/export.md': ['my_vit/config.json'],
    'docs/reference/long-runs.md': ['work_dirs/*/epoch_1.pth'],
    'docs/reference/monitoring.md': [],
    'docs/reference/targets.md': ['work_dirs/my_photos-2/epoch_1.pth'],
}


def text_of(page):
    return (ROOT / page).read_text(encoding='utf-8')


def copy_of_the_recipe(_):
    """Under a new name, which gives its run a new work dir."""
    recipe = Path(f'configs/pretrain/{BASE_CONFIG}.py')
    return str(shutil.copy(recipe, recipe.with_stem(f'copy_{len(os.listdir(recipe.parent))}')))


@pytest.mark.usefixtures('readers_folder')
@pytest.mark.parametrize('page', [page for page in PAGES if blocks_of(page)])
def test_the_commands_run(page, finished_run):
    blocks = blocks_of(page)
    if not any('hpm pretrain' in code for _, code in blocks):
        shutil.copytree(finished_run, 'work_dirs/my_photos')
    if page.endswith('ablations.md'):  # its table has commands too, and its configs name DINO
        rows = re.findall(r'\| `((?:score|hpm) [^`]*)`', text_of(page))
        blocks = [('bash', '\n'.join([blocks[0][1], *rows]))]
        for config in Path('configs/pretrain/ablations').glob('*dino*'):
            config.write_text(config.read_text().replace('vit_base_patch16_224.dino', 'dino'))
    for language, code in blocks:
        run_block(language, re.sub('CONFIG', copy_of_the_recipe, code))
    assert [pattern for pattern in RESULTS[page] if not list(Path().glob(pattern))] == []


@pytest.mark.parametrize('page', PAGES)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', text_of(page)):
        path, _, anchor = link.partition('#')
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r'^#+ (.*)', text_of(target), re.MULTILINE)
            slugs = [re.sub(r'[^\w -]', '', each.lower()).replace(' ', '-') for each in headings]
            assert anchor in slugs, link


def test_the_readme_leads_to_every_page():
    assert {*re.findall(r'\((docs/[\w/-]+\.md)', text_of('README.md'))} == {*PAGES[1:]}
