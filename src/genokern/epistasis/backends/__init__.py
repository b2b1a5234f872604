"""What the pair and triple scans share on each backend."""
