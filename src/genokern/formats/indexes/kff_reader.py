"""Reading and searching the k-mers of a KFF file."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError
from genokern.formats.indexes import kff
from genokern.formats.indexes.count_rows import KMER, CountRows
from genokern.formats.indexes.kff_blocks import add_matching_counts
from genokern.formats.indexes.kff_mapping import KffMapping
from genokern.formats.indexes.kff_sections import CHUNK_ROWS, KffSection, decode_section, parse_header, parse_sections

_MAX_CACHED_SECTIONS = 2**14
_MIN_CHUNK_ROWS = CHUNK_ROWS // 2


class KffReader:
    """The k-mers of `mapping`. A block whose rows take more than `max_block_bytes` is rejected.

    Attributes:
        k: The length of the k-mers.
        is_canonical: Whether each k-mer represents both strands.
        section_count: The number of raw and minimizer sections.
        block_count: The number of blocks in those sections.
        notes: genokern's notes, or None if another program wrote the file or changed its layout.
    """

    def __init__(self, mapping: KffMapping, max_block_bytes: int) -> None:
        self.mapping = mapping
        self._max_block_bytes = max_block_bytes
        self._header = parse_header(mapping)
        self.is_canonical = self._header.is_canonical
        self.section_count = 0
        self.block_count = 0
        self._cached_sections: list[KffSection] = []
        self._declares_sorted_arrays = self._header.encoding == kff.ALPHABETICAL_ENCODING
        kmer_lengths = set()
        for section in parse_sections(mapping, self._header.byte_count, max_block_bytes):
            self.section_count += 1
            self.block_count += section.block_count
            self._declares_sorted_arrays &= section.is_ordered and section.layout.is_single_kmer
            kmer_lengths.add(section.layout.k)
            if self.section_count <= _MAX_CACHED_SECTIONS:
                self._cached_sections.append(section)
        if len(kmer_lengths) != 1:
            raise InputError(f"{mapping.path} has k-mers of {len(kmer_lengths)} lengths; genokern reads files with one")
        (self.k,) = kmer_lengths
        # Programs that convert KFF files copy the header's free text.
        self.notes = self._header.notes if self._declares_sorted_arrays and self.section_count == 1 else None

    @functools.cached_property
    def is_searchable(self) -> bool:
        """Whether each section is an array of strictly increasing k-mers in genokern's encoding.

        For another program's file, verifying that takes one pass over it.
        """
        if self.notes is not None:
            return True
        return self._declares_sorted_arrays and all(map(self._is_strictly_increasing, self._get_sections()))

    def read_rows(self) -> Iterator[CountRows]:
        """Yield all k-mers, in genokern's encoding, with their counts, in chunks in the order of the file."""
        recoding_table = _create_recoding_table(self._header.base_codes)
        chunks = (rows for section in self._get_sections() for rows in self._decode_rows(section))
        for rows in _concatenate_small_chunks(chunks):
            if self._header.encoding != kff.ALPHABETICAL_ENCODING:
                kmer_bytes = rows[:, KMER].copy().view(np.uint8)
                rows[:, KMER] = recoding_table[kmer_bytes].view(np.uint64) & 4**self.k - 1
            yield rows

    def look_up_counts(self, kmers: NDArray[np.uint64], max_mapped_bytes: int, thread_count: int) -> NDArray[np.uint64]:
        """Return the count of each of the sorted `kmers` on its own strand, or 0. The file must be searchable.

        A file larger than `max_mapped_bytes` is searched in windows that are released afterwards, of which
        `thread_count` fit that limit.
        """
        counts = np.zeros(len(kmers), np.uint64)
        file_bytes = len(self.mapping.data)
        is_windowed = file_bytes > max_mapped_bytes
        window_bytes = max_mapped_bytes // thread_count if is_windowed else file_bytes
        for section in self._get_sections():
            block_bytes = section.layout.single_kmer_bytes
            window_blocks = max(window_bytes // block_bytes, 1)
            stop = 0
            for first_block in range(0, section.block_count, window_blocks):
                block_count = min(window_blocks, section.block_count - first_block)
                window_start = section.start + first_block * block_bytes
                window_end = window_start + block_count * block_bytes
                start = stop
                stop = int(np.searchsorted(kmers, self._read_kmer(window_end - block_bytes), "right"))
                if start < stop:
                    window = self.mapping.get_array(window_start)
                    add_matching_counts(window, section.layout, block_count, kmers[start:stop], counts[start:stop])
                if is_windowed:
                    self.mapping.release_pages(window_start, window_end)
                if stop == len(kmers):
                    break
        return counts

    def _get_sections(self) -> Iterable[KffSection]:
        """Return all sections. A file with a section for each minimizer can have more than fit in memory."""
        if self.section_count <= _MAX_CACHED_SECTIONS:
            return self._cached_sections
        return parse_sections(self.mapping, self._header.byte_count, self._max_block_bytes)

    def _decode_rows(self, section: KffSection) -> Iterator[CountRows]:
        """Return an iterator over the chunks of `section`, in the file's encoding."""
        return (rows for rows, _ in decode_section(self.mapping, section, self._max_block_bytes))

    def _read_kmer(self, position: int) -> np.uint64:
        """Return the k-mer of the single-k-mer block at `position`."""
        packed_bases = self.mapping.data[position : position + -(-self.k // 4)]
        return np.uint64(int.from_bytes(packed_bases) & 4**self.k - 1)

    def _is_strictly_increasing(self, section: KffSection) -> bool:
        """Return whether each k-mer of `section` is greater than the previous one."""
        last_kmer = -1
        for rows in self._decode_rows(section):
            kmers = rows[:, KMER]
            if int(kmers[0]) <= last_kmer or (kmers[1:] <= kmers[:-1]).any():
                return False
            last_kmer = int(kmers[-1])
        return True


def _create_recoding_table(base_codes: list[int]) -> NDArray[np.uint8]:
    """Return the table that converts a byte of four bases from `base_codes` to genokern's encoding."""
    shifts = np.array([6, 4, 2, 0])
    file_codes = np.arange(256)[:, None] >> shifts & 3
    return (np.argsort(base_codes)[file_codes] << shifts).sum(axis=1).astype(np.uint8)


def _concatenate_small_chunks(chunks: Iterable[CountRows]) -> Iterator[CountRows]:
    """Yield the rows of `chunks` in chunks that are large enough to amortize a task."""
    pending_chunks = []
    pending_row_count = 0
    for rows in chunks:
        # A small chunk may be a view of a large buffer.
        pending_chunks.append(rows.copy() if len(rows) < _MIN_CHUNK_ROWS else rows)
        pending_row_count += len(rows)
        if pending_row_count >= _MIN_CHUNK_ROWS:
            yield np.concatenate(pending_chunks) if len(pending_chunks) > 1 else rows
            pending_chunks = []
            pending_row_count = 0
    if pending_chunks:
        yield np.concatenate(pending_chunks)
