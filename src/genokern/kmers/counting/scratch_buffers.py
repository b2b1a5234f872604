"""The names of the scratch buffers that have several purposes.

A worker retains its buffers, and the memory budget allows for four large ones on the host. So purposes that never
overlap in time share a buffer, and each group of constants below has one value.
"""

TEXT = "k-mer input"
"""A block of a file, until it is parsed."""
PACKED_BASES = TEXT
GATHERED_RECORDS = TEXT
"""A task's records, copied from the partitions."""
DOWNLOADED_RECORDS = TEXT

PARSED_BASES = "k-mer intermediate"
GROUPED_RECORDS = PARSED_BASES
"""The target of a counting sort of `GATHERED_RECORDS`."""

SUPERKMER_RECORDS = "k-mer table"
HASH_TABLE = SUPERKMER_RECORDS
GROUP_OFFSETS = SUPERKMER_RECORDS
SOMATIC_HITS = SUPERKMER_RECORDS

AMBIGUITY_MASKS = "k-mer output"
RETAINED_KMERS = AMBIGUITY_MASKS
UNSORTED_RANGES = AMBIGUITY_MASKS

# The remaining buffers are in device memory.
DEVICE_TEXT = "k-mer input"
DEVICE_UPLOADED_RECORDS = DEVICE_TEXT

DEVICE_MINIMIZERS = "k-mer positions"
DEVICE_HIT_POSITIONS = DEVICE_MINIMIZERS
