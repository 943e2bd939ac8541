"""Shows how far a long wait has come."""

from typing import Any

from tqdm import tqdm


def progress_bar(doing: str, unit: str, total: int | None = None) -> Any:
    """It appears on the standard error stream, and only once the work has taken two seconds."""
    return tqdm(desc=doing, total=total, unit=f" {unit}", delay=2, mininterval=1, leave=False)
