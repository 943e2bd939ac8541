"""patch() on programs that stay on PyTorch's loader."""

import io
import itertools
import resource
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

import inception_input as ii
from inception_input.machine import usable_cores
from tools.benchmarks import recipes
from tools.benchmarks.peers import BATCH
from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import Workspace

_EPOCHS = 3


def run(workspace: Workspace) -> None:
    folder = str(workspace.class_folders)
    for work in "resnet", "val", "deit", "dino":
        print(f"\n{work}")
        plain = partial(recipes.pytorchs_loader, work, folder, on_tensors=False)
        compare({"patched": partial(_patched, plain), "PyTorch": plain}, workspace.rounds)
    print("\ncalls that the kernel does not record")
    unhelped = partial(_unhelped, workspace.photos[0])
    compare({"patched": partial(_patched, unhelped), "Pillow": unhelped}, workspace.rounds)
    print(f"\na worker's peak memory in MB, after each of {_EPOCHS} epochs")
    print("PyTorch", _peaks(folder))
    ii.patch()
    print("patched", _peaks(folder))
    ii.unpatch()


def _patched(rival: Callable[[], Iterator[int]]) -> Iterator[int]:
    ii.patch()
    return rival()


def _unhelped(photo: bytes) -> Iterator[int]:
    Image.open(io.BytesIO(photo)).convert("RGBA").save(file := io.BytesIO(), "PNG")
    for _ in itertools.count():
        image = Image.open(file).convert("RGBA").crop((9, 9, 200, 200)).resize((96, 96))
        np.asarray(image.filter(ImageFilter.SHARPEN))
        yield 1


def _own_peak(_: Any) -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def _peaks(folder: str) -> list[int]:
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    photos = ImageFolder(folder, recipes.make_transforms("resnet")[0])
    workers = {"num_workers": usable_cores(), "persistent_workers": True}
    loader = DataLoader(photos, BATCH, True, collate_fn=_own_peak, **workers)
    return [max(loader) for _ in range(_EPOCHS)]
