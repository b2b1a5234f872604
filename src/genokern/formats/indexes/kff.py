"""The constants of the K-mer File Format 1.0, which genokern uses with counts as the k-mers' data.

A file is a header, sections and the magic number again. genokern writes one sorted raw section, and notes as JSON in
the header's free text.
"""

MAGIC = b"KFF"
MAJOR_VERSION = 1
ALPHABETICAL_ENCODING = 0b00_01_10_11
"""The header's byte with the codes of A, C, G and T, for the encoding that genokern uses."""

VARIABLES_SECTION = b"v"
INDEX_SECTION = b"i"
RAW_SECTION = b"r"
MINIMIZER_SECTION = b"m"

NUMBER_BYTES = 8
FREE_TEXT_LENGTH_BYTES = 4
INDEX_ENTRY_BYTES = 1 + NUMBER_BYTES
"""An entry is a section's type and its offset from the end of the index."""

NOTES_KEY = "genokern"
NOTES_VERSION = 1
