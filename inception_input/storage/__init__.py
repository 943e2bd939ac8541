"""Local and remote bytes: listing, reading, retrying, and noticing that a read hangs."""
