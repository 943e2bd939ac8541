import copy
import gc
import itertools
import json
import pickle

import pytest

import inception_input as ii
from inception_input import transforms as T
from inception_input.sharding.job import make_shards
from inception_input.sharding.options import ShardOptions
from tests.conftest import our_threads
from tests.support import ROOT, example, wait_until, write_shard, write_shards

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

from torch.utils import data  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

from inception_input.pytorch import DataLoader  # noqa: E402
from tests.pytorch.support import RANDOM, assert_same, fixed, labels, numbered  # noqa: E402


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "indices", [None, [20, 3, 3, 9, -1, 0, 14], torch.tensor([5, 1, 18, 2, 7])]
)
def test_it_gives_the_batches_of_pytorchs_loader(photos, indices, drop_last):
    folder = ImageFolder(photos, fixed())
    dataset = folder if indices is None else data.Subset(data.Subset(folder, range(21)), indices)
    ours, theirs = (kind(dataset, 4, drop_last=drop_last) for kind in (DataLoader, data.DataLoader))
    assert (len(ours), ours.dataset, ours.dataset.classes) == (len(theirs), dataset, folder.classes)
    for _ in range(2):
        assert_same(ours, theirs)
    assert all(images.is_contiguous() for images, _ in ours)


def test_it_takes_samples_and_labels_as_a_program_has_changed_them(photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    folder = ImageFolder("photos", fixed())
    folder.samples = [(path, 7 - label) for path, label in folder.samples[::-2]]
    assert_same(DataLoader(folder, 5), data.DataLoader(folder, 5))


def test_it_follows_a_subset_that_changes_between_passes(photos):
    subset = data.Subset(ImageFolder(photos, fixed()), [0, 8, 16])
    ours, theirs = DataLoader(subset, 2), data.DataLoader(subset, 2)
    for change in (
        subset.indices.sort,
        subset.indices.reverse,
        lambda: subset.indices.extend([1, 2]),
    ):
        change()
        assert len(ours) == len(theirs)
        assert_same(ours, theirs)


@pytest.mark.parametrize("shuffle", [True, "global", False])
def test_each_pass_is_a_new_whole_epoch(tmp_path, shuffle):
    write_shards(tmp_path, [9, 12])
    loader = numbered(tmp_path, shuffle=shuffle)
    iter(loader)  # It gives no batch, and so counts for nothing.
    passes = [list(loader) for _ in range(3)]
    for batches in passes:
        assert sorted(sum(labels(batches), [])) == list(range(21))  # noqa: RUF017
        assert [len(images) for images, _ in batches] == [4] * 5 + [1]
    assert (labels(passes[0]) != labels(passes[1])) == bool(shuffle)
    assert not torch.equal(passes[0][0][0], passes[1][0][0])
    other = numbered(tmp_path, shuffle=shuffle, num_workers=3)
    next(iter(other))  # A pass that was left early is not continued.
    assert_same(other, passes[1])
    batches = iter(other)
    other.sampler.set_epoch(0)  # As Lightning does, after making the iterator.
    assert_same(batches, passes[0])
    other.set_epoch(2)
    assert_same(other, passes[2])


@pytest.mark.parametrize("shuffle", [True, "global", False])
@pytest.mark.parametrize(("count", "rows"), [(25, 4), (26, 4), (24, 4), (7, 1), (2, 4), (5, 4)])
def test_ranks_take_equal_steps_and_repeat_only_if_they_must(tmp_path, shuffle, count, rows):
    write_shards(tmp_path, [count // 2, count - count // 2])

    def make(rank):
        return numbered(tmp_path, batch_size=rows, shuffle=shuffle, rank=rank, world_size=3)

    loaders = [make(rank) for rank in range(3)]
    for _ in range(2):
        states, shares = [], []
        for loader in loaders:
            shares.append([(batch, states.append(loader.state_dict()))[0] for batch in loader])
        steps = -(-count // (3 * rows))
        assert (
            [len(share) for share in shares] == [len(loader) for loader in loaders] == [steps] * 3
        )
        seen = [label for share in shares for batch in labels(share) for label in batch]
        assert set(seen) == set(range(count))
        assert len(seen) == max(count, 3 * steps)
        assert all(0 < len(batch) <= rows for share in shares for batch in labels(share))
    for step in range(1, steps):
        resumed = make(2)
        resumed.load_state_dict(states[step - 1])  # It is rank 0's.
        assert_same(resumed, shares[2][step:])


@pytest.mark.parametrize(("before", "after"), [(4, 1), (4, 2), (2, 4), (1, 2)])
@pytest.mark.parametrize("count", [17, 18, 19])
def test_other_ranks_take_over_the_last_step_without_a_loss(tmp_path, before, after, count):
    write_shards(tmp_path, [count])

    def make(ranks):
        arguments = {"batch_size": 8 // ranks, "shuffle": "global", "world_size": ranks}
        return [numbered(tmp_path, rank=rank, **arguments) for rank in range(ranks)]

    seen = []
    for loader in make(before):
        seen += labels(itertools.islice(loader, 2))
    state = loader.state_dict()
    for loader in make(after):
        loader.load_state_dict(state)
        seen += labels(loader)
    seen = list(itertools.chain(*seen))
    assert set(seen) == set(range(count))
    assert len(seen) == count or before < after


@pytest.mark.parametrize("names_epoch", [False, True])
def test_a_resumed_loop_sees_the_very_next_batch(tmp_path, names_epoch):
    write_shards(tmp_path, [5, 6])
    loader, batches, states = numbered(tmp_path), [], []
    for epoch in range(3):
        states.append((len(batches), epoch, loader.state_dict()))
        for batch in loader:
            batches.append(batch)
            states.append((len(batches), epoch, loader.state_dict()))
    for done, epoch, state in states:
        resumed, rest = numbered(tmp_path, num_workers=1), []
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert resumed.state_dict() == state
        for number in range(epoch if names_epoch else resumed.epoch, 3):
            if names_epoch:
                resumed.set_epoch(number)
            rest += resumed
        assert_same(rest, batches[done:])


def test_a_stored_state_still_resumes(tmp_path):
    stored = json.loads((ROOT / "tests/fixtures/v1/loader_state.json").read_text())
    loader = numbered(ROOT / "tests/fixtures/v1/shards", features=["filename"], seed=None)
    loader.load_state_dict(stored["state"])
    assert [features["filename"] for *_, features in loader] == stored["next"]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"seed": 3}, "seed is 3"),
        ({}, {"batch_size": 2}, "batch_size times the number of ranks is 2, but was 4"),
        ({"version": 3}, {}, "Upgrade"),
        ({"step": "1"}, {}, "state_dict"),
        ({"order": None}, {}, "state_dict"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(tmp_path, change, arguments, message):
    write_shards(tmp_path, [9])
    loader = numbered(tmp_path)
    next(iter(loader))
    with pytest.raises(ii.ConfigError, match=message):
        numbered(tmp_path, **arguments).load_state_dict(loader.state_dict() | change)


def test_the_next_epoch_is_read_ahead_until_the_loader_goes(tmp_path):
    write_shards(tmp_path, [9])
    calls = []
    loader = numbered(tmp_path, transform=[*RANDOM[:2], T.Map(lambda x, _: calls.append(1) or x)])
    calls.clear()
    assert len(list(loader)) == 3
    wait_until(lambda: len(calls) >= 9 + 4)
    gc.disable()
    try:
        del loader
        wait_until(lambda: not our_threads())
    finally:
        gc.enable()


def test_our_own_shards_count_from_0(photos, tmp_path):
    make_shards(ShardOptions(train_directory=photos, output_directory=tmp_path / "shards"))
    loader = DataLoader(tmp_path / "shards", 21, image_size=8, features="filename")
    ((images, found, features),) = loader
    assert loader.classes == loader.dataset.classes == ["cat", "dog", "eel"]
    assert (len(loader.dataset), images.shape, found.dtype) == (21, (21, 3, 8, 8), torch.int64)
    assert all(
        loader.classes[n] in name for n, name in zip(found, features["filename"], strict=True)
    )
    assert len(repr(loader)) < len(str(tmp_path)) + 80


def test_views_targets_memory_format_and_device(photos):
    views, _ = next(iter(DataLoader(photos, 4, True, transform=T.Views(RANDOM, fixed(6)))))
    assert [view.shape for view in views] == [(4, 3, 8, 8), (4, 3, 6, 6)]
    *_, (_, targets) = DataLoader(photos, 6, True, transform=RANDOM, mixup_alpha=1)
    torch.testing.assert_close(targets.sum(1), torch.ones(3))
    loader = DataLoader(
        photos, 4, transform=RANDOM, seed=0, channels_last=True, device="cpu", pin_memory=True
    )
    batches = list(loader)
    assert all(x.is_contiguous(memory_format=torch.channels_last) for x, _ in batches)
    assert_same(batches, DataLoader(photos, 4, transform=RANDOM, seed=0, persistent_workers=True))
    assert next(iter(DataLoader(photos, transform=RANDOM, device="meta")))[0].is_meta


def test_skipped_records_leave_no_row(tmp_path):
    records = [example(n, b"broken" if n in (1, 6) else None) for n in range(7)]
    write_shard(tmp_path / "train-0", records)
    assert labels(numbered(tmp_path, shuffle=False, max_bad_records=2)) == [[0, 2, 3], [4, 5]]
    singly = numbered(tmp_path, batch_size=1, shuffle=False, max_bad_records=2)
    assert labels(singly) == [[0], [2], [3], [4], [5]]
    loader = numbered(tmp_path, shuffle=False)
    with pytest.raises(ii.DataError, match="max_bad_records"):
        list(loader)
    assert loader.epoch == 0


def test_the_size_may_change_between_epochs(photos):
    def size(loader):
        return {images.shape[-1] for images, _ in loader}

    folder = ImageFolder(photos, fixed(16))
    loader = DataLoader(folder, 8)
    assert size(loader) == {16}
    folder.transform = fixed(12)
    assert size(loader) == {12}
    folder.transform.transforms[1].size = (10, 10)
    assert size(loader) == {10}
    with pytest.raises(ii.ConfigError, match="the transform decides"):
        loader.reconfigure(image_size=4)
    loader = DataLoader(photos, 8, shuffle=True, image_size=8)
    assert size(loader) == {8}
    loader.reconfigure(image_size=12, batch_size=21)
    assert (size(loader), len(loader), loader.epoch) == ({12}, 1, 2)
    loader.reconfigure(transform=fixed(6))
    assert size(loader) == {6}


def test_a_copy_for_another_process_gives_the_same(photos):
    loader = DataLoader(ImageFolder(photos, fixed()), 4, shuffle=True)
    list(loader)
    for other in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)):
        loader.set_epoch(1)
        assert_same(other, loader)


@pytest.mark.parametrize("has_generator", [False, True])
def test_each_loader_draws_its_seed_from_the_generator(tmp_path, has_generator):
    write_shards(tmp_path, [20])

    def orders(seed):
        generator = torch.Generator().manual_seed(seed) if has_generator else None
        torch.manual_seed(0 if has_generator else seed)
        return [labels(numbered(tmp_path, seed=None, generator=generator)) for _ in range(2)]

    (first, second), again, other = orders(1), orders(1), orders(2)
    assert again == [first, second] != other
    assert first != second


def test_a_state_brings_its_seed(tmp_path):
    write_shards(tmp_path, [20])
    loader, resumed = numbered(tmp_path, seed=None), numbered(tmp_path, seed=None)
    resumed.load_state_dict(loader.state_dict())
    assert_same(resumed, loader)


def test_under_a_process_group_only_a_loader_that_shuffles_is_shared_out(tmp_path, monkeypatch):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    write_shards(tmp_path, [24])
    monkeypatch.setattr("inception_input.pytorch.ranks.usable_cores", lambda: 8)
    loaders = [numbered(tmp_path, shuffle=shuffle) for shuffle in (False, True)]
    torch.distributed.init_process_group("fake", rank=1, world_size=4, store=FakeStore())
    try:
        assert [len(loader.sampler) for loader in loaders] == [24, 6]
        assert (
            [len(labels(x)) for x in loaders] == [len(x.batch_sampler) for x in loaders] == [6, 2]
        )
        assert loaders[1]._setup.share().job.backend.concurrency == 2
    finally:
        torch.distributed.destroy_process_group()


def test_a_look_at_another_pass_does_not_move_the_state(tmp_path):
    write_shards(tmp_path, [20])
    loader = numbered(tmp_path)
    for step, _ in enumerate(loader, 1):
        assert (loader.state_dict()["epoch"], loader.state_dict()["step"]) == (0, step)
        next(iter(loader))


def test_python_steps_may_change_between_passes(photos):
    def step(image):
        return torch.full((3, size, size), float(size))

    size = 4
    loader = DataLoader(ImageFolder(photos, step), 8)
    for size in (4, 6, 5):
        assert all(x.shape[-1] == size and (x == size).all() for x, _ in loader)
        wait_until(lambda: not our_threads())


class WithPaths(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


@pytest.mark.parametrize(
    ("make", "cure"),
    [
        (lambda f: DataLoader(f, worker_init_fn=print), "seed"),
        (lambda f: DataLoader(f, shuffle=True, sampler=range(3)), "Leave shuffle"),
        (lambda f: DataLoader(f, sampler=range(3), repeats=2), "Leave repeats"),
        (lambda f: DataLoader(f, 2, batch_sampler=[[0, 1]]), "batch_size"),
        (lambda f: list(DataLoader(f, sampler=[21])), "21, which is no index"),
        (lambda f: list(DataLoader(f, sampler=[0.5])), "0.5, which is no index"),
        (lambda f: list(DataLoader(f, batch_sampler=[0])), "Pass it as sampler"),
        (lambda f: list(DataLoader(f, batch_sampler=[[]])), "empty batch"),
        (lambda f: DataLoader(f, label_smoothing=0.1), "CrossEntropyLoss"),
        (lambda f: DataLoader(f, eval_transform=RANDOM), "as transform"),
        (lambda f: DataLoader(ImageFolder(f.root)), "image_size"),
        (lambda f: DataLoader(f, transform=v2.Resize((8, 8))), "ToTensor"),
        (lambda f: DataLoader(f, transform=lambda image: image), "ToTensor"),
        (lambda f: list(DataLoader(f, rank=0, world_size=2, generator=torch.Generator())), "seed"),
        (lambda f: DataLoader(f, None), "batch_size=1"),
        (lambda f: DataLoader(f, num_epochs=3), "loop over the loader"),
        (lambda f: DataLoader(f, world_size=2), "Give both"),
        (lambda f: DataLoader(f, validation_fraction=0.1), "Subset"),
        (lambda f: DataLoader(f, device="gpu"), "'cuda'"),
        (lambda f: DataLoader(f, sed=1), "seed"),
        (lambda f: DataLoader(f + f), "give an ImageFolder"),
        (lambda f: DataLoader(data.Subset(f, [21])), "beyond"),
        (lambda f: DataLoader(WithPaths(f.root)), r"patch\(\)"),
        (lambda f: DataLoader(ImageFolder(f.root, fixed(), abs), mixup_alpha=1), "collate_fn"),
        (lambda f: DataLoader(ImageFolder(f.root, loader=open)), "into the transform"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_a_cure(photos, make, cure):
    with pytest.raises(ii.ConfigError, match=cure):
        make(ImageFolder(photos, fixed()))


def test_validation_follows_the_split_of_a_run_from_an_earlier_release(photos):
    def make(**arguments):
        settings = {"validation_fraction": 0.3, "features": ["filename"], "image_size": 8}
        return DataLoader(photos, 21, **settings | arguments)

    def names(loader):
        return {name for *_, features in loader for name in features["filename"]}

    state = make(shuffle=True, defaults_version=1, seed=4).state_dict()
    training, validation = make(shuffle=True), make(subset="validation")
    config = ii.load_config(data_dir=photos, validation_fraction=0.3, features=["filename"])
    evaluation = ii.Pipeline(config, training=False)
    training.load_state_dict(state)
    held_out = set(next(evaluation).features["filename"])
    assert names(validation) == held_out
    assert len(names(training) | held_out) == len(training.dataset) + len(held_out) == 21
    with pytest.raises(ii.ConfigError, match="has seen some of these"):
        names(make(subset="validation", validation_fraction=0.5))


def test_a_stored_state_with_a_sampler_still_resumes():
    stored = json.loads((ROOT / "tests/fixtures/v2/loader_state.json").read_text())
    sampler = data.WeightedRandomSampler(range(1, 7), 12)
    loader = numbered(
        ROOT / "tests/fixtures/v1/shards",
        None,
        shuffle=None,
        sampler=sampler,
        features=["filename"],
    )
    loader.load_state_dict(stored["state"])
    assert [features["filename"] for *_, features in loader] == stored["next"]


def test_a_state_of_version_1_keeps_the_order_that_it_made_of_a_sampler(photos):
    folder = ImageFolder(photos, RANDOM)
    old = DataLoader(folder, 4, True, rank=1, world_size=2, seed=3, defaults_version=1)
    batches = iter(old)
    next(batches)
    state = {name: old.state_dict()[name] for name in ("epoch", "step", "order")} | {"version": 1}
    resumed = DataLoader(folder, 4, sampler=data.DistributedSampler(folder, 2, 1, seed=3))
    resumed.load_state_dict(state)
    assert_same([*resumed, *resumed], [*batches, *old])
    assert resumed.state_dict()["version"] == 1
