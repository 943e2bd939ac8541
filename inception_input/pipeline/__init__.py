"""The image pipeline. `stages.start_stages` shows its five stages and their wiring."""

from inception_input.pipeline.batch import Batch
from inception_input.pipeline.pipeline import Pipeline
from inception_input.pipeline.stats import Stats

__all__ = ["Batch", "Pipeline", "Stats"]
