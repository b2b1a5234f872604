"""Somatic variant calling from the k-mers that a tumour has and its normal sample lacks."""
