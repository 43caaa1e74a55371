"""Real tasks on which the steerable layers compete with plain convolutions. Neither paper has them."""
