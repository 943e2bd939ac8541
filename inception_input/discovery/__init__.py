"""All guessing: from a path and the data settings to a plain Source."""
