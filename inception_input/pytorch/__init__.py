"""A DataLoader to import in place of PyTorch's. docs/pytorch.md is its guide."""

import importlib.util

if not importlib.util.find_spec("torch"):
    raise ModuleNotFoundError("this DataLoader needs PyTorch: run pip install torch", name="torch")

from inception_input.pytorch.loader import DataLoader

__all__ = ["DataLoader"]
