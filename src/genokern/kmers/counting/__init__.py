"""Counting k-mers: encoding, partitioning, counting and merging."""
