"""The scan of all pairs of variants."""
