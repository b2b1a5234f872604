"""Indexed BAM and CRAM files with their reference, read by region."""
