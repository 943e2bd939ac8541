"""TFRecord files: plain, GZIP or ZLIB, with or without a record table."""
