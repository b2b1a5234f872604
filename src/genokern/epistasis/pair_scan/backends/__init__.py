"""The implementations of the pair scan, one module for each backend."""
