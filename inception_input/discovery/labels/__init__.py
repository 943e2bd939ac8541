"""Finds image files and their classes, for make_shards, ImageSequence and folders read in place."""
