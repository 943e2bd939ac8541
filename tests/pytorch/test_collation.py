"""What a PyTorch data set gives arrives as it does in PyTorch's own loader."""

import numpy as np
import pytest
from PIL import Image, ImageFile

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from torch.utils import data  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402

from inception_input.pytorch import DataLoader  # noqa: E402
from tests.pytorch.support import fixed  # noqa: E402


def assert_as_in_pytorch(folder, **arguments):
    ours, theirs = (
        [
            list(batch) if isinstance(batch, tuple) else batch
            for batch in kind(folder, 4, **arguments)
        ]
        for kind in (DataLoader, data.DataLoader)
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def of_each(samples):
    assert all(type(sample) is tuple and type(sample[1]) is int for sample in samples)
    return {
        "images": [np.array(image) for image, _ in samples],
        "are_tensors": [isinstance(image, torch.Tensor) for image, _ in samples],
        "labels": [label for _, label in samples],
    }


@pytest.mark.filterwarnings("ignore:__array__ implementation")
@pytest.mark.parametrize(
    "transform", [fixed(), None, v1.Resize((8, 9)), v1.ToTensor(), lambda image: image.rotate(90)]
)
def test_a_collate_fn_gets_the_samples_that_pytorch_gives_it(photos, transform):
    Image.new("RGB", (11, 50), "red").save(photos / "cat/odd.png")
    assert_as_in_pytorch(ImageFolder(photos, transform), collate_fn=of_each)


@pytest.mark.parametrize(
    "last",
    [
        np.array,
        lambda image: v1.PILToTensor()(image).long(),
        lambda image: v1.ToTensor()(image).flatten(),
        lambda image: [v1.ToTensor()(image), np.ones((2, 2), np.int64)],
        lambda image: {"pixel_values": v1.ToTensor()(image).double()},
    ],
)
def test_any_result_of_a_transform_is_collated_as_in_pytorch(photos, last):
    assert_as_in_pytorch(ImageFolder(photos, v1.Compose([v1.Resize((8, 8)), last])))


@pytest.mark.parametrize(
    "target", [lambda n: n / 4, lambda n: 2**40 + n, lambda n: torch.eye(3)[n], lambda n: {"a": -n}]
)
def test_targets_of_any_kind_are_collated_as_in_pytorch(photos, target):
    assert_as_in_pytorch(ImageFolder(photos, fixed(), target_transform=target))
    folder = ImageFolder(photos, fixed())
    folder.samples = [(path, target(label)) for path, label in folder.samples]
    assert_as_in_pytorch(data.Subset(folder, [20, 1, 9, 9, 4]))


def test_a_truncated_photo_is_read_if_pillow_has_been_told_so(photos, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(path := photos / "dog/cut.jpg")
    path.write_bytes(path.read_bytes()[:-900])
    assert_as_in_pytorch(ImageFolder(photos, fixed()))
