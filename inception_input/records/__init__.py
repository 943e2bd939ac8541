"""Shards on storage: finding them, framing, Examples, the record table and the manifest."""
