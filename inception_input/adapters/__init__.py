"""Bridges to tf.data, PyTorch and Ray. Each imports its framework only when it is used."""
