"""Bridges to Keras, tf.data and PyTorch. Each imports its framework only when it is used."""
