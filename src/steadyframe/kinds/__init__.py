"""What an output means."""
