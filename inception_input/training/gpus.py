"""Tells the user when a machine has an NVIDIA GPU that TensorFlow does not use."""

import glob
import os
import shutil
import subprocess

from inception_input.errors import log

_DEVICE_PATTERNS = ("/dev/nvidia[0-9]*", "/dev/nvidiactl", "/proc/driver/nvidia/gpus/*")


def has_nvidia_gpu() -> bool:
    """Whether NVIDIA's driver shows a device. Under WSL, only nvidia-smi does."""
    if any(map(glob.glob, _DEVICE_PATTERNS)):
        return True
    if not (program := shutil.which("nvidia-smi")):
        return False
    try:
        return subprocess.run([program, "-L"], capture_output=True, timeout=10).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def warn_of_unused_gpu() -> None:
    """Call it when GPUs were asked for and TensorFlow found none."""
    if not has_nvidia_gpu():
        return
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cure = (
        f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides it. Unset that variable."
        if visible is not None and visible.strip() in ("", "-1")
        else "Install TensorFlow's CUDA libraries with the gpu extra: in the project's folder, run "
        "pip install '.[gpu]'. If they are installed, set TF_CPP_MIN_LOG_LEVEL=0 to see "
        "TensorFlow's reason."
    )
    log.warning(
        "this machine has an NVIDIA GPU, but TensorFlow cannot use it and runs on the CPU. %s To "
        "use the CPU without this warning, pass --num_gpus=0.",
        cure,
    )
