"""Closable queues, the threads that fill them, and batching for any iterable.

The image pipeline runs on these same classes. They keep TensorFlow 1's rules for closing and
draining, but their results never depend on the timing of threads. There are examples in
docs/idioms.md.

For the four batching functions, an example is an array, a number or text, or a tuple or dict of
these. Each function returns a generator of batches. A batch has the structure of an example, with
an array in each place whose first axis counts the examples. Threads start at the first batch, and
end when the data does or the generator is closed or dropped. A wrong argument raises ConfigError at
once, and a worker's error is raised in the consumer. Examples that
differ in structure or shape within a batch raise DataError.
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
