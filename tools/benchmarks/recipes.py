"""Today's recipes as PyTorch users write them, and the loaders that race on them."""

from collections.abc import Iterator
from typing import Any

from inception_input.machine import usable_cores
from tools.benchmarks.peers import BATCH, SHUFFLE

WORK = ("resnet", "deit", "val", "dino")


def make_transforms(work: str) -> list[Any]:
    """One for each view."""
    import torch
    from torchvision.transforms import InterpolationMode, v2

    bicubic, flip = InterpolationMode.BICUBIC, v2.RandomHorizontalFlip()
    normalise = v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

    def chain(*steps: Any) -> Any:
        return v2.Compose([*steps, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalise])

    def dino_view(size: int, area: tuple[float, float], blurred: float, solarized: float) -> Any:
        return chain(
            v2.RandomResizedCrop(size, area, interpolation=bicubic),
            flip,
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(9, (0.1, 2.0))], blurred),
            v2.RandomSolarize(128, solarized),
        )

    if work == "resnet":
        return [chain(v2.RandomResizedCrop(224), flip)]
    if work == "val":
        return [chain(v2.Resize(256, bicubic), v2.CenterCrop(224))]
    if work == "dino":
        large = [dino_view(224, (0.4, 1), 1, 0), dino_view(224, (0.4, 1), 0.1, 0.2)]
        return large + 8 * [dino_view(96, (0.05, 0.4), 0.5, 0)]
    from timm.data import create_transform

    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    return [create_transform(224, is_training=True, interpolation="bicubic", **policy)]


def our_loader(work: str, data_dir: str, **settings: Any) -> Iterator[int]:
    from inception_input import transforms
    from inception_input.pytorch import DataLoader

    first, *others = make_transforms(work)
    transform = transforms.Views(first, *others) if others else first
    return count_for_ever(
        DataLoader(
            data_dir,
            BATCH,
            work != "val",
            transform=transform,
            min_after_dequeue=SHUFFLE,
            **settings,
        )
    )


def pytorchs_loader(work: str, folder: str, on_tensors: bool) -> Iterator[int]:
    """ImageFolder with a worker for each core: on Pillow, or on torchvision's own decoder."""
    import torch
    from torch.utils.data import DataLoader
    from torchvision import datasets, io

    torch.set_num_threads(1)  # The workers need the cores.
    each = make_transforms(work)
    dataset = datasets.ImageFolder(folder, lambda image: [view(image) for view in each])
    if on_tensors:
        dataset.loader = lambda path: io.decode_image(path, mode="RGB")
    workers = {
        "num_workers": usable_cores(),
        "persistent_workers": True,
        "multiprocessing_context": "fork",
    }
    return count_for_ever(DataLoader(dataset, BATCH, work != "val", **workers))


def count_for_ever(loader: Any) -> Iterator[int]:
    while True:
        for _, labels in loader:
            yield len(labels)
