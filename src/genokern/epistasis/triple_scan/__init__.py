"""The scan of all triples of variants."""
