"""Converting arrays of k-mers between text and their encoding as uint64."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from genokern.dna.encoding import BASE_CHARACTERS, MAX_KMER_LENGTH, extract_last_bases, reverse_complement_kmer
from genokern.errors import InputError
from genokern.jit.cpu import inline, kernel
from genokern.jit.loops import rolled, unrolled
from genokern.jit.memory import Pointer, cast_pointer, get_pointer

CODE_TO_CHARACTER = np.array(BASE_CHARACTERS, np.uint8)
"""The ASCII base of each code."""
FOUR_BASE_TABLE = CODE_TO_CHARACTER[np.arange(256)[:, None] >> [6, 4, 2, 0] & 3].view(np.uint32).ravel()
"""The four ASCII bases of each byte of packed codes, as uint32."""
_AMBIGUOUS_CODE = 4
CHARACTER_TO_CODE = np.full(256, _AMBIGUOUS_CODE, np.uint8)
"""The code of each ASCII character, or 4 if it is not A, C, G or T in either case."""
CHARACTER_TO_CODE[list(b"ACGTacgt")] = [0, 1, 2, 3] * 2
_CODE_TO_CHARACTER_OR_N = np.append(CODE_TO_CHARACTER, np.uint8(ord("N")))
_BATCH_SIZE = 2**13
_MAX_QUOTED_LENGTH = 80
_COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")
_URACIL_TO_THYMINE = bytes.maketrans(b"Uu", b"Tt")
_IGNORED_QUERY_CHARACTERS = b" \t\r\n-"


@inline
def write_kmer(kmer: np.uint64, k: int, four_base_table: Pointer, target: Pointer) -> None:
    """Write the `k` bases of `kmer` to `target`, which needs 32 bytes. `four_base_table` is `FOUR_BASE_TABLE`."""
    left_aligned = kmer << np.uint64(64 - 2 * k)
    for byte in unrolled(8):
        packed_codes = left_aligned >> np.uint64(56 - 8 * byte) & np.uint64(255)
        cast_pointer(target, np.uint32)[byte] = four_base_table[packed_codes]


@inline
def write_bases(codes: Pointer, length: int, target: Pointer, offset: int) -> int:
    """Write `length` `codes`, from 0 to 4, as ASCII at `offset` of `target`, and return the offset after them."""
    for index in range(length):
        target[offset + index] = _CODE_TO_CHARACTER_OR_N[codes[index]]
    return offset + max(length, 0)


def encode(kmers: Iterable[str | bytes], k: int) -> NDArray[np.uint64]:
    """Return `kmers` of `k` bases as uint64: A, C, G and T are 0 to 3, and the first base is most significant."""
    chunks = [np.empty(0, np.uint64)]
    for batch in _split_into_batches(kmers):
        texts = [kmer.decode(errors="replace") if isinstance(kmer, bytes) else kmer for kmer in batch]
        chunk = kmers_of(" ".join(texts), k)
        if len(chunk) != len(texts) or set(map(len, texts)) != {k}:
            invalid_text = next(text for text in texts if len(text) != k or text.strip("ACGTacgt"))
            raise InputError(f"{invalid_text[:_MAX_QUOTED_LENGTH]!r} is not a k-mer of {k} bases A, C, G and T")
        # The copy releases the larger array of which `chunk` is a view.
        chunks.append(chunk.copy())
    return np.concatenate(chunks)


def _split_into_batches(items: Iterable[str | bytes]) -> Iterator[Sequence[str | bytes]]:
    if isinstance(items, np.ndarray):
        return (items[start : start + _BATCH_SIZE].tolist() for start in range(0, len(items), _BATCH_SIZE))
    return itertools.batched(items, _BATCH_SIZE)


def decode(kmers: ArrayLike, k: int) -> NDArray[np.str_]:
    """Return the encoded `kmers` as strings of `k` bases."""
    validate_kmer_length(k)
    encoded_kmers = validate_encoded_kmers(kmers, k)
    code_points = np.empty((len(encoded_kmers), k), np.uint32)
    characters = np.empty((_BATCH_SIZE, MAX_KMER_LENGTH), np.uint8)
    for start in range(0, len(encoded_kmers), _BATCH_SIZE):
        # The copy is contiguous and writable, so one compiled kernel serves all inputs.
        batch = encoded_kmers[start : start + _BATCH_SIZE].copy()
        _write_kmers(batch, k, FOUR_BASE_TABLE, characters)
        code_points[start : start + _BATCH_SIZE] = characters[: len(batch), :k]
    return code_points.view(f"U{k}")[:, 0]


def decode_to_strings(kmers: NDArray[np.uint64], k: int) -> NDArray[np.object_]:
    """Return the encoded `kmers` of `k` bases as an array of Python strings, which is how pandas stores text."""
    strings = np.empty(len(kmers), object)
    for start in range(0, len(kmers), _BATCH_SIZE):
        strings[start : start + _BATCH_SIZE] = decode(kmers[start : start + _BATCH_SIZE], k)
    return strings


def validate_kmer_length(k: int) -> None:
    """Raise an `InputError` unless a k-mer of `k` bases fits 64 bits."""
    if not 1 <= k <= MAX_KMER_LENGTH:
        raise InputError(f"k must be from 1 to {MAX_KMER_LENGTH}, got {k}")


def reverse_complement_kmers(kmers: NDArray[np.uint64], k: int) -> NDArray[np.uint64]:
    """Return the reverse complement of each of the encoded `kmers` of `k` bases."""
    result = np.array(kmers, np.uint64)
    _reverse_complement_in_place(result, k)
    return result


def canonicalize_kmers(kmers: NDArray[np.uint64], k: int) -> NDArray[np.uint64]:
    """Return the smaller of each encoded k-mer and its reverse complement."""
    return np.minimum(kmers, reverse_complement_kmers(kmers, k))


def validate_encoded_kmers(kmers: ArrayLike, k: int) -> NDArray[np.uint64]:
    """Return `kmers` as a flat uint64 array. A value that does not encode a k-mer raises an `InputError`."""
    # NumPy would infer float64 for a list of integers on both sides of 2**63.
    encoded_kmers = np.asarray(kmers, None if hasattr(kmers, "dtype") else object).reshape(-1)
    if encoded_kmers.size and not 0 <= int(encoded_kmers.min()) <= int(encoded_kmers.max()) < 4**k:
        raise InputError(f"an encoded {k}-mer must be from 0 to 4**{k} - 1")
    return encoded_kmers.astype(np.uint64, copy=False)


def normalize_query(sequence: bytes) -> bytes:
    """Return `sequence` with T for U, and without whitespace and alignment gaps."""
    return sequence.translate(_URACIL_TO_THYMINE, _IGNORED_QUERY_CHARACTERS)


def reverse_complement(sequence: str) -> str:
    """Return the reverse complement of `sequence`. Characters other than A, C, G and T are only reversed."""
    return sequence.translate(_COMPLEMENT)[::-1]


@kernel
def _write_kmers(
    kmers: NDArray[np.uint64], k: int, four_base_table: NDArray[np.uint32], characters: NDArray[np.uint8]
) -> None:
    """Write each of `kmers` to the start of a row of `characters`, which is [k-mer, MAX_KMER_LENGTH]."""
    for row in rolled(len(kmers)):
        write_kmer(kmers[row], k, get_pointer(four_base_table, 0), get_pointer(characters, MAX_KMER_LENGTH * row))


@kernel
def _reverse_complement_in_place(kmers: NDArray[np.uint64], k: int) -> None:
    for index in range(len(kmers)):
        kmers[index] = reverse_complement_kmer(kmers[index], k)


def kmers_of(sequence: str | bytes, k: int) -> NDArray[np.uint64]:
    """Return the encoded k-mer of `k` bases at each position of `sequence`, except those with an ambiguous base."""
    validate_kmer_length(k)
    characters = np.frombuffer(sequence.encode() if isinstance(sequence, str) else sequence, np.uint8)
    kmers = np.empty(len(characters), np.uint64)
    return kmers[: _extract_kmers(characters, k, kmers)]


@kernel
def _extract_kmers(characters: NDArray[np.uint8], k: int, kmers: NDArray[np.uint64]) -> int:
    """Write the unambiguous k-mers of `characters` to `kmers`, which is equally long, and return their count."""
    kmer = np.uint64(0)
    run_length = 0
    kmer_count = 0
    for character in characters:
        code = CHARACTER_TO_CODE[character]
        kmer = extract_last_bases(kmer << np.uint64(2) | np.uint64(code & 3), k)
        run_length = run_length + 1 if code < _AMBIGUOUS_CODE else 0
        kmers[kmer_count] = kmer
        kmer_count += run_length >= k
    return kmer_count
