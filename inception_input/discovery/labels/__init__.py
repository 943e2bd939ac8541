"""Reads label tables and lists of classes, and matches their rows to images."""
