"""Files whose records follow each other, plain or compressed: TFRecord files and tars."""
