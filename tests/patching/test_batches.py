"""Batches from PyTorch's workers, whose shared memory patch() uses again."""

import os
import random
import time

import pytest

from inception_input import patch
from tests.patching.test_torchvision import facts
from tests.support import open_files

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")


def example(number):
    from torchvision import tv_tensors

    batch, generator = number // 4, torch.Generator().manual_seed(number)
    values = torch.rand(3, 400 + batch % 3 * 50, 300, generator=generator) * 200
    forms = [
        values,
        values.permute(1, 2, 0).contiguous().permute(2, 0, 1),
        values.to(torch.uint8),
        values.bfloat16(),
        values.double(),
        tv_tensors.Image(values),
        tv_tensors.Mask(values.long()),
        values.half() if number % 2 else values,
        values[:, :2],
    ]
    return {"image": forms[batch % len(forms)], "more": [values[0], number]}


class Examples(torch.utils.data.Dataset):
    def __len__(self):
        return 4 * 27

    def __getitem__(self, number):
        return example(number)


def own_collate(examples):
    stacked = torch.stack([each["image"] for each in examples])
    return {"image": stacked, "more": [stacked[1:], stacked]}


def files_of(pid):
    return sum("memfd:batch" in link for link in open_files(pid))


@pytest.mark.parametrize("collate", [None, own_collate])
def test_batches_are_pytorchs_however_long_the_program_keeps_them(collate):
    def epoch():
        rng, kept, seen, files = random.Random(0), [], [], set()
        for batch in torch.utils.data.DataLoader(Examples(), 4, num_workers=2, collate_fn=collate):
            storages = [each.untyped_storage() for each in (batch["image"], batch["more"][0])]
            seen.append((storages[0].is_shared(), storages[0].data_ptr() == storages[1].data_ptr()))
            descriptor = storages[0]._get_shared_fd()
            if "memfd:batch" in os.readlink(f"/proc/self/fd/{descriptor}"):
                files.add((os.fstat(descriptor).st_ino, len(seen)))
            kept.append(batch["image"][-1].view(torch.uint8).numpy() if rng.random() < 0.3 else 0)
            seen.append(hash(str(facts(batch))))
        return seen, [each if isinstance(each, int) else each.tobytes() for each in kept], files

    *expected, files = epoch()
    assert not files
    patch()
    *found, files = epoch()
    assert found == expected
    assert len(files) > len({inode for inode, _ in files}) + 3 > 4


def test_an_idle_worker_lets_its_files_go():
    patch()
    loader = torch.utils.data.DataLoader(Examples(), 4, num_workers=1, persistent_workers=True)
    assert max(files_of(loader._iterator._workers[0].pid) for _ in loader) > 0
    while files_of(loader._iterator._workers[0].pid):  # The test's deadline ends it.
        time.sleep(0.1)
