"""Paths, input and output streams, locks and the thread pool. Nothing here knows about devices or genomics."""
