"""The jobs that a user asks for: measure, stabilize, run and deflicker."""
