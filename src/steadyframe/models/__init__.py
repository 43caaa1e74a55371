"""Load, probe, run, export and save a user's model."""
