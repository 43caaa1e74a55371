"""Load, probe, tile, export and save a user's model."""
