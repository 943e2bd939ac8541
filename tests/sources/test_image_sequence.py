import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from inception_input import DataError, sources
from tests.support import class_folders, execute


def write_scenes(root, count):
    """A pixel is red, green or blue as its label is 0, 1 or 2. The maps come in every format."""
    rng = np.random.default_rng(0)
    for folder in ("images", "maps"):
        (root / folder).mkdir()
    for number in range(count):
        labels = np.kron(rng.integers(0, 3, (3, 4)), np.ones((12, 11), int)).astype(np.uint8)
        Image.fromarray((np.eye(3, dtype=np.uint8) * 255)[labels]).save(
            root / "images" / f"scene.v1.{number}.png"
        )
        stem = root / "maps" / f"scene.v1.{number}"
        if number % 3 == 0:
            (picture := Image.fromarray(labels)).putpalette([9, 9, 9, 200, 0, 0, 0, 90, 0])
            picture.save(f"{stem}.png")
        elif number % 3 == 1:
            np.save(f"{stem}.npy", labels)
        else:
            np.savetxt(f"{stem}.arr", labels, "%d")
    return root / "images", root / "maps"


@pytest.mark.parametrize("grid", ["tf1", "tf2"])
def test_a_label_map_gets_its_images_crop_and_flip(tmp_path, grid):
    images, maps = write_scenes(tmp_path, 9)
    options = {
        "image_size": 29,
        "resize_method": "nearest",
        "color_distortion": "none",
        "resize_grid": grid,
    }
    sequence = sources.ImageSequence(
        images, label_maps=maps, one_hot=True, num_classes=3, batch_size=4, **options
    )
    assert [len(sequence[n][0]) for n in range(len(sequence))] == [4, 4, 1]
    for n in range(len(sequence)):
        pixels, labels = sequence[n]
        np.testing.assert_allclose((pixels + 1) / 2, labels, atol=1e-5)


def test_missing_partners_and_size_mismatches_are_named_at_the_start(tmp_path):
    images, maps = write_scenes(tmp_path, 4)
    (maps / "scene.v1.0.png").rename(maps / "stray.png")
    np.save(maps / "scene.v1.1.npy", np.zeros((5, 5)))
    with pytest.raises(
        DataError, match=r"no label map: scene.v1.0.png.*scene.v1.1.npy is \(5, 5\).*stray.png"
    ):
        sources.ImageSequence(images, label_maps=maps)


def test_a_batch_depends_on_epoch_and_index_alone(tmp_path):
    root = class_folders(tmp_path, 10)
    one, many, test = (
        sources.ImageSequence(root, split=split, batch_size=5, image_size=16)
        for split in ("train", "train", "test")
    )
    assert (one.class_names, len(one.files), len(set(one.files + test.files))) == (
        ["cat", "dog", "eel"],
        23,
        30,
    )
    first = [one[n] for n in range(len(one))]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(
            list(pool.map(many.__getitem__, reversed(range(len(many)))))[::-1], first
        )
    assert all(
        (pixels.mean(axis=(1, 2)).argmax(1) == labels).all()
        for pixels, labels in [test[0], test[1]]
    )
    one.on_epoch_end()
    orders = [
        np.concatenate([labels for _, labels in batches]).tolist()
        for batches in (first, [one[n] for n in range(len(one))])
    ]
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1])


@pytest.mark.parametrize("devices", [1, 2])
def test_a_network_learns_masks_through_fit(tmp_path, devices):
    write_scenes(tmp_path, 45)
    accuracy, counts = json.loads(
        execute([sys.executable, "-m", "tests.sources.fit_masks", tmp_path, devices]).splitlines()[
            -1
        ]
    )
    assert accuracy > 0.9
    assert counts == [[1] * 38] * 7
