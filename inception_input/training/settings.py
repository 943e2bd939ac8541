"""The settings of train, evaluate and predict. `Config` includes them, so one file holds a run."""

from dataclasses import dataclass
from typing import Literal

from inception_input.schema import LONGEST_WAIT_S, Settings, setting


@dataclass(frozen=True, kw_only=True)
class _Model(Settings):
    SECTION = "model"
    model: str = setting(
        "inception_v3", "inception_v3, small, or a name in keras.applications such as ResNet50."
    )
    dropout_rate: float = setting(0.2, "Before the logits.", at_least=0, at_most=0.99)
    batch_norm_decay: float | None = setting(
        None,
        "The momentum of batch-norm statistics.",
        at_least=0,
        at_most=1,
        unset="0.9997 for inception_v3, else the model's own",
    )
    aux_loss_weight: float = setting(0.4, "Of Inception v3's auxiliary head.", at_least=0)
    label_smoothing: float = setting(
        0.1, "The share spread over all classes.", at_least=0, at_most=1
    )
    weight_decay: float = setting(4e-5, "Times half the sum of squared kernel weights.", at_least=0)
    pretrained_model_checkpoint_path: str | None = setting(
        None, "Start from a train_dir, a checkpoint, or a .keras or .h5 file."
    )
    fine_tune: bool = setting(False, "Give the pretrained model new final layers.")


@dataclass(frozen=True, kw_only=True)
class _Optimizer(Settings):
    SECTION = "optimization"
    optimizer: Literal["rmsprop", "sgd", "adam"] = setting("rmsprop", "The update rule.")
    momentum: float = setting(0.9, "For rmsprop and sgd.", at_least=0, at_most=1)
    rmsprop_decay: float = setting(0.9, "Of the mean squared gradient.", at_least=0, at_most=1)
    rmsprop_epsilon: float = setting(1.0, "Added under the square root.", above=0)
    initial_learning_rate: float = setting(0.1, "The rate after any warm-up.", at_least=0)
    learning_rate_schedule: Literal["staircase", "cosine"] = setting(
        "staircase", "cosine reaches zero at the run's last step."
    )
    num_epochs_per_decay: float = setting(30.0, "The length of a stair.", above=0)
    learning_rate_decay_factor: float = setting(0.16, "From stair to stair.", above=0, at_most=1)
    warmup_steps: int = setting(0, "Steps over which the rate rises from zero.", at_least=0)
    moving_average_decay: float = setting(
        0.9999,
        "Of the averaged weights that evaluation uses; 0 takes the latest.",
        at_least=0,
        at_most=1,
    )


@dataclass(frozen=True, kw_only=True)
class _Training(Settings):
    SECTION = "training"
    train_dir: str = setting("runs/train", "The local folder for checkpoints and logs.")
    max_steps: int = setting(10_000_000, "The step at which training ends.", at_least=1)
    num_gpus: int = setting(
        1, "GPUs on each host. With none, training uses the CPU.", at_least=0, at_most=256
    )
    mixed_precision: Literal["none", "float16", "bfloat16"] = setting(
        "none", "The type that layers compute in."
    )
    xla: bool = setting(False, "Compile the forward and backward pass with XLA.")
    log_device_placement: bool = setting(False, "Have TensorFlow log where each op runs.")
    log_every_steps: int = setting(10, "For the terminal and metrics.jsonl.", at_least=1)
    summary_every_steps: int = setting(100, "For TensorBoard.", at_least=1)
    checkpoint_every_steps: int = setting(5000, "One is also saved at the end.", at_least=1)
    keep_checkpoints: int = setting(5, "Older ones are removed.", at_least=1)
    eval_every_steps: int | None = setting(
        None, "Evaluate at this interval while training, and at the end.", at_least=1, unset="never"
    )


@dataclass(frozen=True, kw_only=True)
class _Evaluation(Settings):
    SECTION = "evaluation"
    checkpoint_dir: str | None = setting(None, "The checkpoints to evaluate.", unset="train_dir")
    eval_dir: str | None = setting(None, "Where results go.", unset="checkpoint_dir/eval")
    eval_interval_secs: float = setting(
        300.0, "How often to look for a new checkpoint.", above=0, at_most=LONGEST_WAIT_S
    )
    run_once: bool = setting(False, "Evaluate the newest checkpoint and exit.")
    num_examples: int | None = setting(
        None, "Evaluate only the first so many examples.", at_least=1, unset="all"
    )


@dataclass(frozen=True, kw_only=True)
class TrainerSettings(_Model, _Optimizer, _Training, _Evaluation):
    pass
