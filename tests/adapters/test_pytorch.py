import json
import sys

import numpy as np
import pytest

import inception_input as ii
from tests.support import config_for, execute, isolated, run, write_shards

pytestmark = pytest.mark.slow

DISTRIBUTED = """
import json, os, sys, torch
from tests.support import *
rank = int(os.fork() > 0)
torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=rank, world_size=2)
config = config_for(sys.argv[1])
batches = list(ii.Pipeline(config).as_torch())
assert labels_of(ii.Pipeline(config, state=batches[0].state).as_torch()) == labels_of(batches[1:])
assert len(labels_of(ii.Pipeline(config_for(sys.argv[1], world_size=1)).as_torch())) == 11
gathered = [None, None]
torch.distributed.all_gather_object(gathered, labels_of(batches))
if rank:
    assert os.wait()[1] == 0
    print(json.dumps(gathered))
"""


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_batches_of_channels_last_tensors(torch, tmp_path, dtype):
    write_shards(tmp_path, [10])
    batches = ii.Pipeline(config_for(tmp_path, dtype=dtype)).as_torch()
    assert len(batches) == 3
    for found, expected in zip(batches, run(tmp_path, dtype=dtype), strict=True):
        assert found.images.shape == (4, 3, 8, 8)
        assert found.images.is_contiguous(memory_format=torch.channels_last)
        np.testing.assert_array_equal(found.images.permute(0, 2, 3, 1), expected.images)
        assert (found.labels.dtype, found.labels.tolist(), found.mask.tolist()) == (
            torch.int64,
            expected.labels.tolist(),
            expected.mask.tolist(),
        )
        assert found.state == expected.state


def test_with_cuda_the_kernel_writes_into_the_memory_that_pytorch_pinned(
    torch, tmp_path, monkeypatch
):
    """Without a GPU nothing can be pinned, so the test notes what PyTorch is asked to pin."""
    write_shards(tmp_path, [4])
    pinned, empty = [], torch.empty

    def allocate(*shape, pin_memory=False, **options):
        tensor = empty(*shape, **options)
        pinned.extend([tensor] * pin_memory)
        return tensor

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda t: (pinned.append(t), t)[1])
    (batch,) = ii.Pipeline(config_for(tmp_path)).as_torch()
    tensors = (batch.images, batch.labels, batch.ids, batch.mask)
    assert {tensor.data_ptr() for tensor in tensors} == {tensor.data_ptr() for tensor in pinned}
    np.testing.assert_array_equal(batch.images.permute(0, 2, 3, 1), run(tmp_path)[0].images)


def test_the_rank_comes_from_torch_distributed(torch, tmp_path):
    write_shards(tmp_path, [11])
    shares = json.loads(
        execute(
            isolated([sys.executable, "-c", DISTRIBUTED, tmp_path]),
            env={"GLOO_SOCKET_IFNAME": "lo"},
        ).splitlines()[-1]
    )
    assert sorted(shares[0] + shares[1]) == list(range(11))
    assert sorted(map(len, shares)) == [5, 6]


def test_a_batch_moves_to_a_device(torch, tmp_path):
    write_shards(tmp_path, [4])
    (batch,) = ii.Pipeline(config_for(tmp_path)).as_torch()
    moved = batch.to("meta")
    assert all(tensor.is_meta for tensor in (moved.images, moved.labels, moved.ids, moved.mask))
    assert (moved.images.shape, moved.state) == (batch.images.shape, batch.state)
