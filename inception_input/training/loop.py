"""The training loop: one for a CPU, several GPUs and several hosts alike."""

import contextlib
import math
import signal
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from inception_input.assembly import open_dataset
from inception_input.config import Config
from inception_input.engine.batch import Batch
from inception_input.errors import ConfigError, InputError, PipelineError, log
from inception_input.files.atomic import atomic_path
from inception_input.inspection.contact_sheet import draw_contact_sheet
from inception_input.pipeline import Pipeline
from inception_input.queues.prefetch import Prefetcher
from inception_input.training.checkpoints import Checkpoint, list_checkpoints, save_checkpoint
from inception_input.training.devices import DeviceBatch, Devices
from inception_input.training.evaluator import Evaluator
from inception_input.training.inputs import describe_inputs
from inception_input.training.learner import Learner, StepResult
from inception_input.training.network import Network
from inception_input.training.optimizers import learning_rate
from inception_input.training.pretrained import load_pretrained
from inception_input.training.reports import MetricsLog, Terminal, describe_evaluation
from inception_input.training.saved_run import MODEL_NAME

_MOST_OVERFLOWS = 10  # Of the loss itself, in a row. A smaller loss scale cannot cure those.
_PER_RANK = ("bad_epoch", "bad_records")


class _Diverged(PipelineError):
    pass


@dataclass
class _Window:
    """Sums over a stretch of steps."""

    steps: int = 0
    loss: float = 0
    losses: int = 0  # The steps whose loss did not overflow.
    correct: float = 0
    examples: float = 0
    seconds: float = 0
    waited: float = 0

    def add(self, result: StepResult, seconds: float, waited: float) -> None:
        self.steps += 1
        if math.isfinite(result.loss):
            self.loss += result.loss
            self.losses += 1
        self.correct += result.correct
        self.examples += result.examples
        self.seconds += seconds
        self.waited += waited

    def metrics(self) -> dict[str, float]:
        return {
            "loss": self.loss / max(1, self.losses),
            "accuracy": self.correct / max(1, self.examples),
            "images_per_s": self.examples / self.seconds,
            "input_wait": self.waited / self.seconds,
        }


class Trainer:
    """One run of training, from its start or from a checkpoint.

    Args:
        config: The settings, with num_classes set.
        devices: Where to train.
        pipeline: The training input, at the checkpoint's position if there is one.
        folder: The train_dir.
        resumed: The checkpoint to go on from.
        pretrained: The file whose weights a new run starts with.

    Raises:
        ConfigError: The checkpoint or the pretrained weights do not fit the model.
    """

    def __init__(
        self,
        config: Config,
        devices: Devices,
        pipeline: Pipeline,
        folder: Path,
        resumed: Checkpoint | None,
        pretrained: Path | None,
    ) -> None:
        self._config, self._devices = config, devices
        self._pipeline, self._folder = pipeline, folder
        self._step = self._saved_step = resumed.step if resumed else 0
        self._records_per_epoch = pipeline.num_records
        self._last_step = config.max_steps
        if config.num_epochs:
            batches = config.num_epochs * self._records_per_epoch / config.batch_size
            self._last_step = min(
                self._last_step, (math.floor if config.drop_remainder else math.ceil)(batches)
            )
        if len({steps[0] for steps in devices.gather([self._step])}) > 1:
            raise ConfigError(
                f"the hosts found different checkpoints in {folder}. Give them one "
                "shared train_dir."
            )
        with devices.strategy.scope():
            self._network = Network(config, config.num_classes or 0)
        if pretrained and not resumed:
            print(load_pretrained(self._network, config, pretrained))
        self._learner = Learner(config, devices, self._network)
        if resumed:
            self._learner.restore(resumed.arrays, folder)
            print(f"Resuming from step {self._step} in {folder}")
        self._evaluator = Evaluator(
            config, "validation", devices, self._network, self._learner.averages
        )
        self._metrics_log = MetricsLog(folder if devices.rank == 0 else None)
        self._metrics_log.forget_after(self._step)
        self._last_batch: Batch[Any] | None = None
        self._signal: int | None = None
        self._overflows = 0
        self._since_log, self._since_summary, self._whole_run = _Window(), _Window(), _Window()

    def train(self) -> int:
        """Trains to the last step or until a signal comes, and returns the exit status.

        Raises:
            InputError: The input failed, or training diverged.
            OSError: A file could not be written.
        """
        self._terminal = Terminal(self._step, self._last_step)
        batches = self._devices.prefetch(self._pipeline)
        with self._catching_signals(), contextlib.closing(self._terminal), batches, self._pipeline:
            try:
                stopped = self._run_steps(batches)
                self._save()
            except (InputError, OSError) as error:
                # A failure must not cost the steps since the last checkpoint. One host among
                # several cannot save alone, though.
                if self._config.world_size == 1 and not isinstance(error, _Diverged):
                    self._save_after(error)
                raise
        if stopped:
            print(f"Stopped at step {self._step}. The same command resumes.")
            return 128 + (self._signal or signal.SIGTERM)
        if self._devices.rank == 0:
            self._export()
            print(
                f"Finished at step {self._step}. The model, with averaged weights, is "
                f"{self._folder / MODEL_NAME}"
            )
        self._devices.gather([0])  # A host that left early would look like a failure to the others.
        print(self._verdict())
        return 0

    def _run_steps(self, batches: Prefetcher[DeviceBatch]) -> bool:
        """Returns whether a signal ended them."""
        config, first = self._config, self._step + 1
        # A stop may have cut short the evaluation of the step that this run resumes from.
        is_owed = (
            self._step and self._is_evaluated() and self._metrics_log.lacks_evaluation(self._step)
        )
        if self._devices.gather([int(is_owed)])[0][0] and not self._evaluate():
            return True
        while self._step < self._last_step:
            started = time.perf_counter()
            if (batch := self._devices.next_batch(batches, self._should_stop)) is None:
                return self._should_stop()
            waited = time.perf_counter() - started
            rate = learning_rate(config, self._step, self._records_per_epoch, self._last_step)
            result = self._learner.step(batch, self._step, rate, self._should_stop())
            self._check_loss(result)
            self._step, self._last_batch = self._step + 1, batch.host
            self._terminal.advance()
            seconds = time.perf_counter() - started
            self._since_log.add(result, seconds, waited)
            self._since_summary.add(result, seconds, waited)
            if self._step > first:  # The first step also fills the queue and builds the graph.
                self._whole_run.add(result, seconds, waited)
            self._report(batch.host, rate, is_first=self._step == first)
            if result.stop:
                return True
            if self._due(config.checkpoint_every_steps):
                self._save()
            if self._is_evaluated() and not self._evaluate():
                return True
        return False

    def _should_stop(self) -> bool:
        return self._signal is not None

    def _check_loss(self, result: StepResult) -> None:
        """With float16, a batch whose loss overflows is skipped, unless that keeps happening."""
        self._overflows = 0 if math.isfinite(result.loss) else self._overflows + 1
        if not self._overflows:
            return
        what = f"the loss is NaN or infinite at step {self._step + 1}"
        if not result.skipped or self._overflows >= min(_MOST_OVERFLOWS, self._last_step):
            raise self._diverged(what)
        log.warning("%s, so all replicas skip that step", what)

    def _is_evaluated(self) -> bool:
        """Whether an evaluation follows the current step."""
        return self._due(interval) if (interval := self._config.eval_every_steps) else False

    def _evaluate(self) -> bool:
        """Returns False if a signal cut the evaluation short."""
        if evaluation := self._evaluator.run(self._step, self._should_stop):
            self._metrics_log.add_evaluation(evaluation.metrics)
            self._terminal.say(describe_evaluation(evaluation.metrics, "validation"))
        return evaluation is not None

    def _due(self, interval: int) -> bool:
        return self._step % interval == 0 or self._step == self._last_step

    def _report(self, batch: Batch[Any], rate: float, is_first: bool) -> None:
        config = self._config
        logs, summarise = (
            is_first or self._due(n) for n in (config.log_every_steps, config.summary_every_steps)
        )
        if not (logs or summarise):
            return
        stages = {stage.name: stage for stage in self._pipeline.stats().stages}
        extra = {"learning_rate": rate, "queue_fill": stages["readers"].queue_fill or 0}
        if logs:
            metrics = {"step": self._step, **self._since_log.metrics(), **extra}
            self._metrics_log.add_metrics("training", metrics)
            self._terminal.show(metrics)
            self._since_log = _Window()
        if summarise and self._devices.rank == 0:
            levels = describe_inputs(config).training.to_levels(batch.images[:4])
            pictures = {"images/batch": Image.fromarray(np.concatenate(levels, axis=1))}
            if is_first:
                pictures["images/crops"] = draw_contact_sheet(
                    config, open_dataset(config, config.subset), True, 6
                )
            self._metrics_log.add_summary(
                self._step, {**self._since_summary.metrics(), **extra, **pictures}
            )
            self._since_summary = _Window()

    def _save(self) -> None:
        if self._step == self._saved_step or self._last_batch is None:
            return
        config, state, arrays = self._config, self._last_batch.state, self._learner.arrays()
        if not all(np.isfinite(array).all() for group in arrays.values() for array in group):
            raise self._diverged(f"the weights are NaN or infinite after step {self._step}")
        others = self._devices.gather([state[key] for key in _PER_RANK])[1:]
        states = [
            state,
            *(
                {"rank": rank, **dict(zip(_PER_RANK, values, strict=True))}
                for rank, values in enumerate(others, 1)
            ),
        ]
        if self._devices.rank == 0:
            checkpoint = Checkpoint(
                self._step,
                config.model,
                self._network.num_classes,
                config.optimizer,
                states,
                arrays,
                bool(self._network.normalizations),
            )
            self._terminal.say(
                f"Saved {save_checkpoint(self._folder, checkpoint, config.keep_checkpoints)}"
            )
        self._saved_step = self._step

    def _save_after(self, failure: Exception) -> None:
        """The first failure stays the one that is reported."""
        try:
            self._save()
        except OSError as error:
            if str(error) != str(failure):
                log.warning("step %d cannot be saved: %s", self._step, error)
            log.warning("%s.", self._name_last_checkpoint())

    def _export(self) -> None:
        self._learner.adopt_averages()
        with (
            atomic_path(self._folder / MODEL_NAME) as partial,
            warnings.catch_warnings(action="ignore"),
        ):
            self._network.model.save(partial)

    def _name_last_checkpoint(self) -> str:
        saved = list_checkpoints(self._folder)
        return f"The last good checkpoint is {saved[-1]}" if saved else "No checkpoint was saved"

    def _diverged(self, what: str) -> _Diverged:
        kept = self._name_last_checkpoint()
        return _Diverged(
            f"training diverged: {what}. {kept}. Lower initial_learning_rate, or set warmup_steps."
        )

    def _verdict(self) -> str:
        if not self._whole_run.steps:
            return "Too few steps ran to tell whether input or the model is the bottleneck."
        wait = self._whole_run.metrics()["input_wait"]
        if wait < 0.1:
            return (
                f"The model was the bottleneck: training waited for input {wait:.0%} of the time."
            )
        advice = self._pipeline.stats().advice.removeprefix("Bottleneck: ")
        return (
            f"Input was the bottleneck: training waited for it {wait:.0%} of the time. The "
            f"slowest stage: {advice}"
        )

    @contextlib.contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """The first signal stops training after this step. A second Ctrl-C ends it at once."""

        def restore() -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

        def note(number: int, _: object) -> None:
            self._signal = number
            signal.signal(signal.SIGINT, signal.default_int_handler)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, note)
        try:
            yield
        finally:
            restore()
