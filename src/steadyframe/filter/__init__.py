"""A temporal filter that steadies any per-frame result by following its source's motion."""
