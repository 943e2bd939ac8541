"""The files that hold examples. `shards.Shards` says what the engine asks of each kind."""
