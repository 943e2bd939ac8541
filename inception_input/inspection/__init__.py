"""Ways to look at shards: a full check, and a contact sheet."""
