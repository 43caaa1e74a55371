"""What an output means. Each kind is a file here, and other code asks the kind instead of counting channels."""
