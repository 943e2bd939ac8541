"""The five stages, and the runs that own their threads. Start at `stages.wire_stages`."""
