"""Feeds a GPU through PyTorch: the transfer alone, and ResNet-50 training. Needs torchvision."""

import itertools
from collections.abc import Iterator
from functools import partial

import inception_input as ii
from tools.benchmarks.turns import compare
from tools.benchmarks.workspace import Workspace

_BATCH = 256


def _feed(data_dir: str, dtype: str, train: bool, replay: bool) -> Iterator[int]:
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9)
    config = ii.load_config(
        data_dir=data_dir, dtype=dtype, batch_size=_BATCH, image_size=224, min_after_dequeue=1024
    )
    batches = (
        (b.images.cuda(non_blocking=True), b.labels.cuda(non_blocking=True))
        for b in ii.Pipeline(config).as_torch()
    )
    if replay:
        first = next(batches)
        batches.close()
    running = torch.cuda.Event()
    for images, labels in itertools.repeat(first) if replay else batches:
        if train:
            with torch.autocast("cuda", torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(
                    model(images / 127.5 - 1 if dtype == "uint8" else images), labels
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        running.synchronize()  # The host stays at most one step ahead.
        running.record()
        yield _BATCH


def run(workspace: Workspace) -> None:
    feed = partial(_feed, workspace.indexed)
    print("to the GPU at 224 pixels, with no model")
    compare(
        {dtype: partial(feed, dtype, False, False) for dtype in ("uint8", "float32")},
        workspace.rounds,
    )
    print("ResNet-50 training in bfloat16")
    compare(
        {
            "from shards": partial(feed, "uint8", True, False),
            "one batch kept on the GPU": partial(feed, "uint8", True, True),
        },
        workspace.rounds,
    )
