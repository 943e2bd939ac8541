"""Trains in one trainer, and writes down each batch: trainers.py TRAINER DATA OUT [FATAL_STEP]."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
from torch.utils.data import RandomSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from inception_input.pytorch import DataLoader

TRAINER, DATA, OUT = sys.argv[1], sys.argv[2], Path(sys.argv[3])
FATAL_STEP = int(sys.argv[4]) if sys.argv[4:] else None
EPOCHS, CHECKPOINT = 3, OUT / "last.ckpt"


def make_loader(shuffle):
    steps = [v2.RandomResizedCrop(8), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    folder = ImageFolder(DATA, v2.Compose(steps))
    torch.manual_seed(int(os.environ.get("LOCAL_RANK", "0")))  # The ranks must still agree.
    if shuffle and TRAINER == "lightning-sampler":
        return DataLoader(
            folder,
            4,
            sampler=RandomSampler(folder, generator=torch.Generator()),
            features=["filename"],
        )
    return DataLoader(folder, 4, shuffle, features=["filename"])


def make_model():
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 3))


def loss_of(model, batch, kind):
    images, labels, features = batch
    rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
    with (OUT / f"{kind}-{rank}.jsonl").open("a") as log:
        print(json.dumps([features["filename"], images.double().sum().item()]), file=log)
    return torch.nn.functional.cross_entropy(model(images), labels)


def die_at(step):
    if step == FATAL_STEP:
        if torch.distributed.is_initialized():
            torch.distributed.barrier()
        os.kill(os.getpid(), signal.SIGKILL)


def plain():
    loader, model, step = make_loader(True), make_model(), 0
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    if CHECKPOINT.exists():
        loader.load_state_dict(torch.load(CHECKPOINT))
    for _ in range(loader.epoch, EPOCHS):
        for batch in loader:
            loss_of(model, batch, "train").backward()
            if os.environ.get("RANK", "0") == "0":
                torch.save(loader.state_dict(), CHECKPOINT)
            die_at(step := step + 1)


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), make_model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model, optimizer, loader = accelerator.prepare(model, optimizer, make_loader(True))
    accelerator.register_for_checkpointing(loader)
    if CHECKPOINT.exists():
        accelerator.load_state(CHECKPOINT)
    step = 0
    for _ in range(loader.epoch, EPOCHS):
        for batch in loader:
            accelerator.backward(loss_of(model, batch, "train"))
            optimizer.step()
            accelerator.save_state(CHECKPOINT)
            die_at(step := step + 1)


def lightning(devices=1, **options):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = make_model()

        def on_train_batch_start(self, *_):
            die_at(self.global_step)

        def training_step(self, batch):
            return loss_of(self.model, batch, "train")

        def validation_step(self, batch):
            loss_of(self.model, batch, "sanity" if self.trainer.sanity_checking else "val")

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        OUT, "last", every_n_train_steps=1, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=devices,
        max_epochs=EPOCHS,
        callbacks=[saver],
        logger=False,
        enable_progress_bar=False,
        **options,
    )
    start = CHECKPOINT if CHECKPOINT.exists() else None
    trainer.fit(Module(), make_loader(True), make_loader(False), ckpt_path=start)


if __name__ == "__main__":
    OUT.mkdir(exist_ok=True)
    {
        "plain": plain,
        "accelerate": accelerate,
        "lightning-sampler": lightning,
        "lightning-limited": lambda: lightning(limit_train_batches=2),
        "lightning-ddp": lambda: lightning(2, strategy="ddp"),
    }[TRAINER]()
