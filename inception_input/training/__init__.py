"""Training, evaluation and prediction. The commands import what needs TensorFlow only late."""
