"""The input of the PairHMM, reads and haplotypes, as text and as packed arrays."""
