"""The implementations of the likelihood operation, one module for each backend."""
