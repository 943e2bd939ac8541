"""The back end that preprocesses on a Ray cluster."""
