"""What is done to an image between its decoding and its row of the batch."""
