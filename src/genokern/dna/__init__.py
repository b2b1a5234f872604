"""DNA at two bits per base: codes, k-mer windows, hashes, Bloom filters and pairwise alignment."""
