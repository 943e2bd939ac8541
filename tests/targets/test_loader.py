"""PyTorch's loader with lists of paths, pairs, label maps and numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import inception_input as ii
from inception_input import transforms as T
from tests.support import encode, photo
from tests.targets.support import COLORS, blocks, maps_setting, painted, write_rows

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def load(torch):
    from inception_input.pytorch import DataLoader

    return lambda data, **options: DataLoader(data, 4, **{"transform": T.PILToTensor()} | options)


@pytest.fixture
def paths(tmp_path):
    rows = [painted(blocks(n)) | {"age": n / 3} for n in range(4)]
    return sorted(write_rows("folder", tmp_path / "data", rows).glob("*.jpg"))[::-1]


def pixels(images):
    return images.permute(0, 2, 3, 1).numpy()


def test_a_list_of_paths_is_read_in_its_order(load, paths):
    ((images, labels),) = load([*paths[:3], str(paths[0])])
    assert_array_equal(pixels(images), [COLORS[blocks(n)] for n in (3, 2, 1, 3)])
    assert labels.tolist() == [-1] * 4


def test_the_targets_of_pairs_arrive_as_default_collate_gives_them(load, paths, torch):
    for make in (
        int,
        lambda n: n - 2,
        lambda n: n / 3,
        str,
        lambda n: torch.ones(3) * n,
        lambda n: {"a": np.eye(2) * n},
    ):
        targets = [make(n) for n in range(4)]
        ((_, found),) = load(list(zip(paths, targets, strict=True)))
        assert repr(found) == repr(torch.utils.data.default_collate(targets))


def test_a_subset_of_pairs_resumes_under_a_sampler(load, paths, torch):
    pairs = torch.utils.data.Subset([(paths[n % 4], n / 2) for n in range(12)], range(2, 12))
    first, second = (load(pairs, sampler=[9, 0, 3, 3, 1, 8]) for _ in range(2))
    assert next(batches := iter(first))[1].tolist() == [5.5, 1, 2.5, 2.5]
    second.load_state_dict(first.state_dict())
    assert [t.tolist() for _, t in second] == [t.tolist() for _, t in batches] == [[1.5, 5]]


def test_a_listed_photo_is_turned_upright(load, tmp_path):
    tag = Image.Exif()
    tag[0x0112] = 6
    (path := tmp_path / "a.jpg").write_bytes(encode(photo(8, 20), exif=tag))
    assert next(iter(load([path])))[0].shape == (1, 3, 20, 8)


@pytest.mark.parametrize("data", [[], [3], [("a.jpg", 1, 2)]], ids=str)
def test_a_list_of_other_things_is_refused(load, data):
    with pytest.raises(ii.ConfigError, match=r"is empty|must hold paths"):
        load(data)


def test_maps_come_as_int64_in_place_of_the_labels(load, paths, torch):
    folder = paths[0].parent
    from torchvision.datasets import ImageFolder

    listed = ImageFolder(folder.parent, T.PILToTensor())
    for data in (folder, paths, torch.utils.data.Subset(listed, range(4))):
        ((images, maps),) = load(data, label_maps=maps_setting("folder", folder))
        assert maps.dtype == torch.int64
        assert_array_equal(pixels(images), COLORS[maps.numpy()])


def test_numbers_come_in_place_of_the_labels(load, paths, torch):
    ((_, targets),) = load(paths[0].parent / "metadata.jsonl", label_type="numbers")
    assert torch.equal(targets, torch.tensor([[n / 3] for n in range(4)]))
