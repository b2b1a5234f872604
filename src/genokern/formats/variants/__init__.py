"""Genomic intervals and variant calls."""
