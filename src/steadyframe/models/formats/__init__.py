"""One file for each form that a model comes in. `base` says what each provides."""
