"""The dynamic layer's common forms as one CPU operator, with the backward pass written out."""
