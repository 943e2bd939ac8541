"""Training and evaluation. `setup` and `checkpoints` load without TensorFlow; the rest needs it."""
