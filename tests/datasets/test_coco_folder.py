import json
import shutil

import numpy as np
import pytest
from pycocotools import mask as run_lengths

from hpm_mm import UsageError
from hpm_mm.datasets import HPMCocoFolder, HPMLoadImage
from tests.labelled_data import COLORS, coco_content, save, save_sideways, scenes, write_coco

VAL_FILE = 'annotations/instances_val2017.json'


def decode(mask, height, width):
    if isinstance(mask, list):
        return run_lengths.decode(run_lengths.merge(run_lengths.frPyObjects(mask, height, width)))
    is_plain = isinstance(mask['counts'], list)
    return run_lengths.decode(run_lengths.frPyObjects(mask, height, width) if is_plain else mask)


def assert_labels_lie_on_their_objects(dataset):
    """The pixels are the oracle: a mask must cover its class's colour, and nothing else."""
    assert len(dataset) == 5
    for index in range(len(dataset)):
        record = HPMLoadImage()(dataset.get_data_info(index))
        [instance] = record['instances']
        color = COLORS[dataset.classes[instance['bbox_label']]]
        covered = (record['img'][..., ::-1] == color).all(axis=-1)
        rows, columns = covered.nonzero()
        assert instance['bbox'] == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert np.array_equal(decode(instance['mask'], *covered.shape), covered)
        assert (instance['area'], instance['ignore_flag']) == (covered.sum(), 0)


@pytest.mark.parametrize(
    ('file', 'folder'),
    [
        ('annotations/instances_{}2017.json', '{}2017'),  # COCO
        ('annotations/instances_{}.json', 'images/{}'),  # CVAT
        ('{}/_annotations.coco.json', '{}'),  # Roboflow
        ('{}/result.json', '{}/images'),  # Label Studio
        ('{}/labels.json', '{}/data'),  # FiftyOne
        ('{}.JSON', '{}_images'),
    ],
)
def test_layouts_of_labelling_tools(tmp_path, file, folder):
    root = write_coco(tmp_path / 'my train set', file, folder)
    (root / 'annotations').mkdir(exist_ok=True)
    if 'instances' in file:
        (root / 'annotations/captions_val2017.json').write_text('{}')
    assert_labels_lie_on_their_objects(HPMCocoFolder(root, 'val'))


def each(section, change):
    return lambda content: [change(entry) for entry in content[section]]


def without(*keys):
    return lambda entry: [entry.pop(key) for key in keys]


def as_run_lengths(content, compressed):
    for annotation, image in zip(content['annotations'], content['images'], strict=True):
        size = [image['height'], image['width']]
        mask = decode(annotation['segmentation'], *size)
        edges = np.flatnonzero(np.diff(mask.ravel(order='F'), prepend=0, append=2))
        counts = np.diff(edges, prepend=0).tolist()
        counts = run_lengths.encode(mask)['counts'].decode() if compressed else counts
        annotation['segmentation'] = dict(size=size, counts=counts)
        del annotation['bbox']


def dragged_backwards(entry):
    left, top, width, height = entry['bbox']
    entry['bbox'] = [left + width, top + height, -width, -height]


def as_text(entry):
    entry.update({key: str(entry[key]) for key in ('image_id', 'category_id', 'area', 'iscrowd')})
    entry['bbox'] = list(map(str, entry['bbox']))


def reshaped(shape):
    return lambda entry: entry.update(
        segmentation=np.reshape(entry['segmentation'], shape).tolist()
    )


FORMS = {
    'no area or iscrowd': each('annotations', without('area', 'iscrowd')),
    'no boxes': each('annotations', without('bbox')),
    'no sizes': each('images', without('width', 'height')),
    'sizes as floats': each('images', lambda image: image.update(width=64.0)),
    'one id for all': each('annotations', lambda entry: entry.update(id=0)),
    'numbers as text': each('annotations', as_text),
    'negative sides': each('annotations', dragged_backwards),
    'a flat polygon': each('annotations', reshaped(-1)),
    'a list of points': each('annotations', reshaped((-1, 2))),
    'lists of points': each('annotations', reshaped((1, -1, 2))),
    'a stray point': each('annotations', lambda entry: entry['segmentation'].append([1, 2])),
    'two corners': each('annotations', lambda entry: entry.update(segmentation=[[1, 2, 3, 4]])),
    'run lengths': lambda content: as_run_lengths(content, compressed=False),
    'compressed run lengths': lambda content: as_run_lengths(content, compressed=True),
    'categories out of order': lambda content: content['categories'].reverse(),
    'a name twice': lambda content: content['categories'].append(dict(id=0, name='red')),
    'windows paths': each('images', lambda i: i.update(file_name=f'C:\\a\\{i["file_name"]}')),
    'paths from the root': each(
        'images', lambda i: i.update(file_name=f'val2017/{i["file_name"]}')
    ),
}


@pytest.mark.parametrize('form', FORMS)
def test_forms_of_labelling_tools(tmp_path, form):
    dataset = HPMCocoFolder(write_coco(tmp_path, edit=FORMS[form]), 'val')
    assert dataset.classes == list(COLORS)
    assert_labels_lie_on_their_objects(dataset)


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_encodings_of_windows(tmp_path, encoding):
    (write_coco(tmp_path) / VAL_FILE).write_text(json.dumps(coco_content('val')), encoding)
    assert_labels_lie_on_their_objects(HPMCocoFolder(tmp_path, 'val'))


def test_classes_go_by_name(tmp_path):
    dataset = HPMCocoFolder(write_coco(tmp_path), 'val', ['blue', 'other', 'red', 'green'])
    assert_labels_lie_on_their_objects(dataset)
    with pytest.raises(UsageError, match=r'class red.*Did you mean Red'):
        HPMCocoFolder(tmp_path, 'val', ['blue', 'Red', 'green'])


def test_classes_without_names_stay_apart(tmp_path):
    write_coco(tmp_path, edit=each('categories', lambda entry: entry.update(name=None)))
    assert HPMCocoFolder(tmp_path, 'val').classes == ['1', '3', '5']


def test_only_training_leaves_out_images_with_nothing_to_find(tmp_path):
    def edit(content):
        content['annotations'][0]['iscrowd'] = 1
        content['annotations'][1]['bbox'] = [70, 0, 5, 5]
        del content['annotations'][2]

    write_coco(tmp_path, edit=edit)
    train, val = (HPMCocoFolder(tmp_path, split) for split in ('train', 'val'))
    assert (len(train), len(val)) == (5, 5)
    assert [note[:12] for note in train.notes[1:]] == ['1 of them ar', '3 images are']


@pytest.mark.parametrize(
    ('edit', 'message'),
    [
        (lambda content: content.pop('images'), 'no list of images'),
        (each('annotations', lambda entry: entry.update(image_id=99)), 'no image has the id 99'),
        (each('annotations', lambda entry: entry.update(category_id=0)), 'no category has the id'),
        (each('annotations', without('bbox', 'segmentation')), 'neither a bbox nor'),
        (each('annotations', lambda entry: entry.update(bbox=[1, 2, 3])), 'bad entry'),
        (each('annotations', lambda entry: entry.update(bbox=[0.1, 0.1, 0.5, 0.5])), 'own pixels'),
        (each('annotations', lambda entry: entry.update(bbox=[30, 30, 60, 60])), 'far outside'),
        (each('annotations', lambda entry: entry.update(iscrowd=True)), 'Crowd regions'),
        (each('images', lambda image: image.update(id=1)), 'another has the id 1'),
        (lambda content: content['images'][3].update(file_name='gone.png'), '1 of the 5.*gone.png'),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, edit, message):
    with pytest.raises(UsageError, match=message) as error:
        HPMCocoFolder(write_coco(tmp_path, edit=edit), 'val')
    assert VAL_FILE in str(error.value)


def test_val_labels_never_land_on_training_images_of_the_same_names(tmp_path):
    shutil.rmtree(write_coco(tmp_path) / 'val2017')
    with pytest.raises(UsageError, match=r'None of the images(?s:.*)expected layout'):
        HPMCocoFolder(tmp_path, 'val')


@pytest.mark.parametrize(
    ('images', 'decoy'),
    [
        ('{}/images', '{}/depth'),
        ('pictures', 'masks/{}'),
        ('{}', '{}/drawn'),
        ('{}/rgb', '{}/depth'),
    ],
)
def test_other_pictures_of_the_same_names_are_never_taken(tmp_path, images, decoy):
    write_coco(tmp_path, folder=images)
    for name, pixels, _, _ in scenes('val'):
        save(0 * pixels, tmp_path / decoy.format('val') / name)
    if 'rgb' in images:
        with pytest.raises(UsageError, match=r'Both .*depth and .*rgb(?s:.*)image_dir'):
            HPMCocoFolder(tmp_path, 'val')
    image_dir = 'val/rgb' if 'rgb' in images else None
    assert_labels_lie_on_their_objects(HPMCocoFolder(tmp_path, 'val', image_dir=image_dir))


def test_labels_belong_to_the_upright_picture(tmp_path):
    name, pixels, _, _ = next(scenes('val'))
    save_sideways(pixels, path := write_coco(tmp_path) / 'val2017' / name)
    dataset = HPMCocoFolder(tmp_path, 'val', pipeline=[HPMLoadImage()])
    dataset.check_files()
    assert_labels_lie_on_their_objects(dataset)

    save(np.rot90(pixels), path)
    for read in (dataset.check_files, lambda: dataset[0]):
        with pytest.raises(UsageError, match=r'val2017/0\.png is 48 wide and 64 high.*rotation'):
            read()
