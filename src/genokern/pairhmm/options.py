"""The defaults of the PairHMM simulator. The likelihood functions have no options beyond `RunOptions`."""

DEFAULT_REGION_COUNT = 100
DEFAULT_READ_COUNT = 64
DEFAULT_HAPLOTYPE_COUNT = 16
DEFAULT_READ_LENGTH = 150
DEFAULT_HAPLOTYPE_LENGTH = 300
DEFAULT_SEED = 1
