"""`run` and `deflicker`. A pair of clips feeds stages, a view shows their outputs, and a destination takes them."""
