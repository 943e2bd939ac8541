import json
from collections import Counter
from itertools import chain

import pytest

from tests.streams.support import write_tars
from tests.support import write_shards

pytestmark = pytest.mark.slow
COUNTS = [70, 5, 30, 1, 17]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), COUNTS)[0].parent


def loaders(data, ranks, state=None, **settings):
    from inception_input.pytorch import DataLoader

    settings = {"shuffle": "streams", "image_size": 8, "seed": 1, "world_size": ranks} | settings
    made = [DataLoader(data, 24 // ranks, rank=rank, **settings) for rank in range(ranks)]
    for loader in made if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return made


def steps(made):
    for parts in zip(*made, strict=True):
        yield [label for part in parts for label in part[1].tolist()]


def test_a_loader_resumes_on_other_ranks_with_the_same_batches(shards):
    (single,) = loaders(shards, 1)
    whole = [list(steps([single])) for _ in range(2)]
    assert sorted(chain(*whole[1])) == list(range(sum(COUNTS)))
    pair = loaders(shards, 2)
    assert next(taken := steps(pair)) == whole[0][0]
    assert next(taken) == whole[0][1]
    three = loaders(shards, 3, pair[1].state_dict())
    assert [list(steps(three)), list(steps(three))] == [whole[0][2:], whole[1]]


def test_a_new_epoch_size_repeats_no_record(shards):
    (first,) = loaders(shards, 1, epoch_size=36)
    seen = [*chain(*steps([first])), *next(taken := steps([first]))]
    resumed = loaders(shards, 2, first.state_dict(), epoch_size=60)
    seen += chain(*steps(resumed))
    assert (len(seen), max(Counter(seen).values())) == (96, 1)
    taken.close()


def test_a_loader_takes_a_mixture_and_new_weights(shards, tmp_path):
    def mixture(weight):
        return {
            "a": {"data_dir": shards, "weight": 1},
            "b": {"data_dir": tmp_path, "weight": weight},
        }

    write_tars(tmp_path, [200], first=1000)
    (first,) = loaders(None, 1, mixture=mixture(1), epoch_size=48)
    seen = list(chain(*steps([first])))
    resumed = loaders(None, 2, first.state_dict(), mixture=mixture(3), epoch_size=48)
    later = [*chain(*steps(resumed)), *chain(*steps(resumed))]
    assert [sum(label >= 1000 for label in labels) for labels in (seen, later)] == [24, 72]
    assert len({*seen, *later}) == 144
