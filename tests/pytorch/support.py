import torch
from torchvision.transforms import v2

from inception_input import transforms as T
from inception_input.pytorch import DataLoader

RANDOM = [T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ToTensor()]


def fixed(size=16):
    steps = [v2.Resize(20), v2.CenterCrop(size), v2.ToImage()]
    return v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True)])


def numbered(folder, seed=0, **arguments):
    """A loader over `write_shards`, whose labels tell the records apart."""
    defaults = {"batch_size": 4, "shuffle": True, "transform": RANDOM, "min_after_dequeue": 5}
    return DataLoader(folder, **defaults | arguments | ({} if seed is None else {"seed": seed}))


def labels(batches):
    return [batch[1].tolist() for batch in batches]


def assert_same(first, second):
    torch.testing.assert_close(list(map(list, first)), list(map(list, second)), rtol=0, atol=0)
