"""A DataLoader to import in place of PyTorch's. docs/pytorch.md is its guide."""

from inception_input.pytorch.loader import DataLoader

__all__ = ["DataLoader"]
