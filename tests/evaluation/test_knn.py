import json
import math
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import torchvision.transforms as T
from hypothesis import given
from hypothesis import strategies as st
from torchvision.datasets import ImageFolder

import hpm_mm
from hpm_mm.evaluation import count_correct, knn
from tests.builders import AUTHORS_FILE, write_photos

KS = (1, 3, 10, 200)


def brute_force(bank, bank_labels, queries, labels, k):
    correct = 0
    for query, label in zip(queries, labels.tolist(), strict=True):
        votes = Counter()
        neighbours = sorted(zip((bank @ query).tolist(), bank_labels.tolist(), strict=True))
        for similarity, vote in neighbours[-k:]:
            votes[vote] += math.exp(similarity / 0.07)
        correct += votes.most_common(1)[0][0] == label
    return correct


@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 50), st.integers(0, 99))
def test_any_chunking_equals_brute_force_also_with_k_above_the_bank(size, count, chunk, seed):
    torch.manual_seed(seed)
    bank, queries = (F.normalize(torch.randn(n, 3, dtype=torch.float64)) for n in (size, count))
    data = bank, torch.randint(3, [size]), queries, torch.randint(4, [count])
    with mock.patch.multiple(knn, BANK_CHUNK=chunk, QUERY_CHUNK=chunk // 4 + 1):
        assert count_correct(*data, KS) == {k: brute_force(*data, k) for k in KS}


@pytest.fixture
def data():
    """11 photos in each split, with labels that have nothing to do with them."""
    for index, path in enumerate(sorted(write_photos(Path('photos'), 22).rglob('*.*'))):
        folder = Path('data', ('train', 'val')[index % 2], 'abc'[index % 3])
        folder.mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
    return 'data'


@pytest.mark.parametrize('gpus', [1, 2])
def test_the_command_equals_brute_force_on_one_rank_or_two(data, gpus):
    model = hpm_mm.load_model(AUTHORS_FILE)
    normalize = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    resize = T.Resize(54, T.InterpolationMode.BICUBIC)
    transform = T.Compose([resize, T.CenterCrop(48), T.ToTensor(), normalize])
    tensors = []
    for split in ('train', 'val'):
        images, labels = zip(*ImageFolder(f'{data}/{split}', transform), strict=True)
        tokens = model.extract_feat(torch.stack(images))[-1][:, 0].detach()
        tensors += [F.normalize(tokens), torch.tensor(labels)]
    expected = {
        f'accuracy/top1_k{k}': 100 * brute_force(*tensors, k) / 11 for k in (10, 20, 100, 200)
    }
    assert 0 < expected['accuracy/top1_k20'] < 100

    Path('data/train/a/broken.jpg').write_text('no image')
    metrics = hpm_mm.knn(AUTHORS_FILE, data, work_dir='run', gpus=gpus)
    assert metrics == {'accuracy/top1': expected['accuracy/top1_k20'], **expected}
    assert json.loads(Path('run/metrics.json').read_text()) == metrics
