"""One image's way from its encoded bytes to the array that the model gets."""
