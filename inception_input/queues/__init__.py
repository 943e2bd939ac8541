"""Closable queues, the threads that fill them, and batching for any iterable.

The image pipeline runs on these same classes. They keep TensorFlow 1's rules for closing and
draining, but their results never depend on the timing of threads.
"""

from inception_input.queues.batching import batch, batch_join, shuffle_batch, shuffle_batch_join
from inception_input.queues.coordinator import Coordinator
from inception_input.queues.producers import string_input_producer
from inception_input.queues.queue import (
    END_OF_EPOCH,
    CancelledError,
    FIFOQueue,
    OutOfRangeError,
    RandomShuffleQueue,
)
from inception_input.queues.runner import QueueRunner

__all__ = [
    "END_OF_EPOCH",
    "CancelledError",
    "Coordinator",
    "FIFOQueue",
    "OutOfRangeError",
    "QueueRunner",
    "RandomShuffleQueue",
    "batch",
    "batch_join",
    "shuffle_batch",
    "shuffle_batch_join",
    "string_input_producer",
]
