"""`stabilize`: one training run, from its plan to the checks on its result."""
