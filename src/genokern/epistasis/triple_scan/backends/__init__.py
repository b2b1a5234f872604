"""The implementations of the triple scan, one module for each backend."""
