import numpy as np
import pytest

from inception_input import ConfigError, DataError
from inception_input.sources import ArrayDataset, ptb_iterator


def test_next_batch_loses_no_remainder_and_reshuffles(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(20).reshape(10, 2))
    data = ArrayDataset(np.load(tmp_path / "x.npy", mmap_mode="r"), range(10), seed=1)
    batches, completed = [], []
    for size in (4, 4, 4, 25, 3):
        batches.append(data.next_batch(size))
        completed.append(data.epochs_completed)
    features, labels = map(np.concatenate, zip(*batches, strict=True))
    assert completed == [0, 0, 1, 3, 4]
    assert (features[:, 0] == 2 * labels).all()
    assert (np.sort(labels.reshape(4, 10)) == np.arange(10)).all()
    assert len({tuple(epoch) for epoch in labels.reshape(4, 10)}) == 4
    assert (ArrayDataset(range(10), seed=1).next_batch(40)[0] == labels).all()


@pytest.mark.parametrize(("count", "sizes"), [(6, [3, 3]), (7, [3, 3, 1]), (2, [2])])
def test_batches_are_never_empty(count, sizes):
    assert [len(b[0]) for b in ArrayDataset(np.arange(count)).batches(3, 2)] == sizes * 2


def test_sequences_are_padded_and_labels_one_hot():
    data = ArrayDataset([[1, 2, 3], [], [4]], [2, 0, 1], shuffle=False, one_hot=True, pad_value=-1)
    padded, lengths, labels = data.next_batch(3)
    assert (padded.tolist(), lengths.tolist()) == ([[1, 2, 3], [-1] * 3, [4, -1, -1]], [3, 0, 1])
    assert (labels == np.eye(3)[[2, 0, 1]]).all()
    with pytest.raises(DataError, match="label 2"):
        ArrayDataset([2], one_hot=True, num_classes=2)
    with pytest.raises(ConfigError, match=r"\[2, 1\]"):
        ArrayDataset([1, 2], [1])


def test_ptb_rows_are_contiguous_with_targets_one_ahead():
    steps = list(ptb_iterator(range(23), 3, 2))
    assert np.hstack([x for x, _ in steps]).tolist() == [list(range(n, n + 6)) for n in (0, 7, 14)]
    assert all((y == x + 1).all() for x, y in steps)
    assert len(list(ptb_iterator(range(9), 3, 2))) == 1
    with pytest.raises(ConfigError, match=r"too short.*needs 9"):
        ptb_iterator(range(8), 3, 2)


def test_a_wrong_count_or_position_is_refused():
    rows = [[1, 2], [3, 4]]
    assert len(ArrayDataset([0, 1], rows, padded=[-1]).next_batch(2)) == 3
    with pytest.raises(ConfigError, match="count from 0 to 0"):
        ArrayDataset(rows, padded=[1])
    with pytest.raises(ConfigError, match="n is None"):
        ArrayDataset(rows).next_batch(None)
