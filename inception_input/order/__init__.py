"""Which record comes when, as a pure function of counts, settings and position."""
