"""A program's samplers, held against PyTorch's own loader."""

import itertools
import json
import pickle
import random

import numpy as np
import pytest

import inception_input as ii
from tests.support import write_shards

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from timm.data.distributed_sampler import RepeatAugSampler  # noqa: E402
from torch.utils import data  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402

from inception_input.pytorch import DataLoader  # noqa: E402
from tests.pytorch.support import RANDOM, assert_same, fixed, labels, numbered  # noqa: E402


class Uneven:
    """Batches of any size, drawn at once from all three global generators."""

    def __iter__(self):
        sizes = [random.randint(1, 7) for _ in range(int(torch.randint(3, 6, ())))]
        return iter([np.random.choice(21, size) for size in sizes])


class OwnGenerators:
    def __init__(self):
        self.python, self.numpy = random.Random(1), np.random.default_rng(2)

    def __iter__(self):
        return iter([*self.python.sample(range(21), 6), *self.numpy.integers(-21, 21, 7)])


class Advancing:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        self.epoch += 1
        return iter(range(self.epoch, self.epoch + 9))


def seeded(seed=3):
    return torch.Generator().manual_seed(seed)


SAMPLERS = {
    "weighted": lambda f: {"sampler": data.WeightedRandomSampler(range(1, 22), 30)},
    "random": lambda f: {"sampler": data.RandomSampler(f, generator=seeded()), "drop_last": True},
    "one generator": lambda f: {
        "sampler": data.RandomSampler(f, generator=(generator := seeded())),
        "generator": generator,
    },
    "subset": lambda f: {"sampler": data.SubsetRandomSampler(torch.arange(3, 17))},
    "list": lambda f: {"sampler": [20, 3, 3, -1, 0, 7, 7, 1, 2]},
    "distributed": lambda f: {"sampler": data.DistributedSampler(f, 2, 1, seed=5)},
    "repeated": lambda f: {"sampler": RepeatAugSampler(f, 2, 0, selected_round=0)},
    "own generators": lambda f: {"sampler": OwnGenerators()},
    "advancing": lambda f: {"sampler": Advancing()},
    "batches": lambda f: {"batch_sampler": Uneven(), "batch_size": 1},
}


def seed_all(seed):
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def indexed(photos, transform):
    folder = ImageFolder(photos, transform)
    folder.samples = [(path, index) for index, (path, _) in enumerate(folder.samples)]
    return folder


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_batches_are_those_of_pytorchs_loader(photos, name):
    folder, found = indexed(photos, fixed()), []
    for kind in (DataLoader, data.DataLoader):
        seed_all(0)
        loader, batches = kind(folder, **{"batch_size": 4} | SAMPLERS[name](folder)), []
        for epoch in range(3):
            if kind is data.DataLoader and hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)  # Ours needs no telling.
            batches += loader
        found.append([*batches, [torch.rand(1)]])
    assert_same(*found)


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_state_resumes_at_every_step_whatever_the_global_generators_hold(photos, name):
    folder = indexed(photos, RANDOM)

    def make():
        return DataLoader(folder, **{"batch_size": 4} | SAMPLERS[name](folder))

    loader = make()
    list(loader)
    batches, states = zip(
        *[(batch, json.dumps(loader.state_dict())) for batch in loader], strict=True
    )
    seed_all(1)
    following = list(loader)
    for step, state in enumerate(states, 1):
        resumed = make()
        resumed.load_state_dict(json.loads(state))
        seed_all(1)
        assert_same(resumed if resumed.epoch == 1 else [], batches[step:])
        assert_same(resumed, following)


@pytest.mark.parametrize(
    "make",
    [
        lambda f, seed: data.DistributedSampler(f, 2, 0, seed=seed),
        lambda f, seed: data.RandomSampler(f, generator=seeded(seed)),
        lambda f, seed: range(seed, 20),
    ],
)
def test_a_state_is_refused_on_other_indices(photos, make):
    folder = indexed(photos, RANDOM)
    first, second = (DataLoader(folder, 4, sampler=make(folder, seed)) for seed in (1, 2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    with pytest.raises(ii.ConfigError, match="other indices"):
        next(iter(second))
    with pytest.raises(ii.ConfigError, match="with a sampler"):
        DataLoader(folder, 4, shuffle=True).load_state_dict(first.state_dict())


def test_one_ranks_state_serves_another(photos):
    folder = indexed(photos, RANDOM)
    first, second, resumed = (
        DataLoader(folder, 4, sampler=data.DistributedSampler(folder, 2, r)) for r in (0, 1, 1)
    )
    next(iter(first))
    resumed.load_state_dict(first.state_dict())
    assert_same(resumed, list(second)[1:])


def test_an_epoch_that_somebody_has_set_is_left_alone(photos):
    folder = indexed(photos, fixed())
    sampler = data.DistributedSampler(folder, 1, 0)
    loaders = [DataLoader(folder, 21, sampler=sampler) for _ in range(2)]
    for told, expected in [(None, 0), (None, 1), (1, 1), (1, 1), (None, 2), (7, 7)]:
        if told is not None:
            sampler.set_epoch(told)
        assert [labels(loader) for loader in loaders] == [[list(sampler)]] * 2
        assert sampler.epoch == expected
    copy = pickle.loads(pickle.dumps(loaders[0]))
    assert labels(copy) == labels(loaders[0])
    assert copy.sampler.epoch == sampler.epoch == 8


def test_repeats_get_their_own_distortions_on_every_rank(photos):
    class Repeats(list):
        num_replicas = 2

    images = []
    for Repeats.rank in range(2):
        images += next(iter(DataLoader(indexed(photos, RANDOM), 4, sampler=Repeats([5] * 4))))[0]
    assert len({image.numpy().tobytes() for image in images}) == 8


def test_an_endless_sampler_resumes_beyond_its_first_stretch(tmp_path, monkeypatch):
    monkeypatch.setattr("inception_input.pytorch.samplers._FEWEST_AT_ONCE", 1)
    write_shards(tmp_path, [2, 1])
    loader, resumed = (
        numbered(tmp_path, shuffle=None, sampler=itertools.cycle([2, 0, 1])) for _ in range(2)
    )
    batches = iter(loader)
    assert labels(itertools.islice(batches, 7))[-1] == [2, 0, 1, 2]
    resumed.load_state_dict(loader.state_dict())
    assert_same(itertools.islice(resumed, 5), itertools.islice(batches, 5))
