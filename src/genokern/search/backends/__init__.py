"""The implementations of searching and of filling Bloom filters, with one module for each backend."""
