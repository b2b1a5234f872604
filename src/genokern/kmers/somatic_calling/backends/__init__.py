"""The implementations of the read scan. A CUDA device falls back to the CPU's."""
