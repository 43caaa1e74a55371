"""Run many independent trainings, here or on Dask, and keep and summarize their results."""
