"""The experiments of both papers, and our contests between steerable and plain layers."""
