"""`run` and `deflicker`: from one clip to another."""
