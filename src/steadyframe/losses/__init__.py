"""The loss terms. Everything here needs torch alone."""
