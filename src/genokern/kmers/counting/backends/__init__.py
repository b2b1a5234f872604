"""The implementations of the counting operations, one module for each backend."""
