"""The implementations of the pass over all pairs of genes, with one module for each backend."""
