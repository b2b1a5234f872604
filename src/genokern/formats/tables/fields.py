"""Arrays of strings, and text split into lines and fields, without a Python object for each string."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genokern.jit.cpu import kernel
from genokern.jit.integer_intrinsics import count_trailing_zeros
from genokern.jit.vector import load, movemask

UNLIMITED_SPLITS = 2**62
_SPACE = ord(" ")
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
_COMMENT_MARKER = ord("#")
_VECTOR_BYTES = 32


@dataclass(frozen=True)
class Strings:
    """An array of strings, of which string `i` is `text[starts[i]:stops[i]]` in UTF-8."""

    text: NDArray[np.uint8]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    @classmethod
    def from_values(cls, values: Iterable[object]) -> "Strings":
        """Return `str(value)` for all `values`. A file name that is not valid UTF-8 retains its bytes."""
        encoded_values = [str(value).encode(errors="surrogateescape") for value in values]
        offsets = np.cumsum([0, *map(len, encoded_values)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded_values), np.uint8), offsets[:-1], offsets[1:])

    @classmethod
    def concatenate(cls, parts: Sequence["Strings"]) -> "Strings":
        """Return the strings of all `parts` in a new buffer that contains nothing else."""
        offsets = np.cumsum(np.concatenate([[0], *(part.stops - part.starts for part in parts)]), dtype=np.int64)
        chunks = [np.empty(0, np.uint8)]
        for part in parts:
            lengths = part.stops - part.starts
            chunks.append(part.text[np.arange(lengths.sum()) + np.repeat(part.stops - np.cumsum(lengths), lengths)])
        return cls(np.frombuffer(np.concatenate(chunks).tobytes(), np.uint8), offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, key: slice | NDArray[np.integer] | NDArray[np.bool_]) -> "Strings":
        return Strings(self.text, np.ascontiguousarray(self.starts[key]), np.ascontiguousarray(self.stops[key]))

    def item(self, index: int) -> str:
        """Return the string at `index`."""
        return self[index : index + 1].tolist()[0]

    def tolist(self) -> list[str]:
        """Return all strings. Invalid UTF-8, which file names and read names can contain, becomes U+FFFD."""
        spans = zip(self.starts.tolist(), self.stops.tolist(), strict=True)
        text = self.text.data
        return [str(text[start:stop], errors="replace") for start, stop in spans]

    def to_fixed_width(self, max_width: int) -> NDArray[np.bytes_]:
        """Return the first `max_width` bytes of each string, as a NumPy array of byte strings."""
        lengths = self.stops - self.starts
        width = min(max_width, int(lengths.max(initial=1)))
        characters = np.zeros((len(self), width), np.uint8)
        for offset in range(width):
            characters[:, offset] = self.text.take(self.starts + offset, mode="clip") * (offset < lengths)
        return characters.view(f"S{width}")[:, 0]

    def replace_items(self, indices: NDArray[np.int64], replacements: "Strings") -> "Strings":
        """Return these strings with `replacements` at `indices`. This object does not change."""
        if not len(indices):
            return self
        starts = self.starts.copy()
        stops = self.stops.copy()
        starts[indices] = replacements.starts + len(self.text)
        stops[indices] = replacements.stops + len(self.text)
        return Strings(np.frombuffer(self.text.tobytes() + replacements.text.tobytes(), np.uint8), starts, stops)


@dataclass(frozen=True)
class Lines:
    """The fields of the lines of a text that are neither blank nor comments."""

    fields: Strings
    first_field_indices: NDArray[np.int64]
    """The index in `fields` of each line's first field, followed by the number of fields."""
    line_numbers: NDArray[np.int64]
    """The 1-based number of each line in the text."""

    def __len__(self) -> int:
        return len(self.line_numbers)

    @property
    def field_counts(self) -> NDArray[np.int64]:
        """The number of fields on each line."""
        return np.diff(self.first_field_indices)

    def get_column(self, column_index: int) -> Strings:
        """Return the field at `column_index` of every line. All lines must have that field."""
        return self.fields[self.first_field_indices[:-1] + column_index]


def split_lines(text: bytes, max_splits: int = UNLIMITED_SPLITS) -> Lines:
    """Return `text` split at LF, CRLF or CR, and its lines split at whitespace. A line starting with `#` is a comment.

    After `max_splits` fields, the rest of a line is its last field.
    """
    buffer = np.frombuffer(text, np.uint8)
    # Pages that the kernel never writes occupy no memory.
    capacity = len(text) // 2 + 2
    starts, stops, first_field_indices, line_numbers = (np.empty(capacity, np.int64) for _ in range(4))
    field_count, line_count = _find_fields(buffer, max_splits, starts, stops, first_field_indices, line_numbers)
    fields = Strings(buffer, starts[:field_count], stops[:field_count])
    return Lines(fields, first_field_indices[: line_count + 1], line_numbers[:line_count])


@kernel
def _find_fields(
    text: NDArray[np.uint8],
    max_splits: int,
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    first_field_indices: NDArray[np.int64],
    line_numbers: NDArray[np.int64],
) -> tuple[int, int]:
    """Split `text` as `split_lines` describes for `max_splits`, and return the number of fields and of lines.

    `text` needs no padding. `starts` and `stops` are [field], `first_field_indices` is [line + 1], and `line_numbers`
    is [line]; `len(text) // 2 + 2` elements suffice for each.
    """
    offset = 0
    field_count = 0
    line_count = 0
    line_number = 0
    while offset < len(text):
        line_number += 1
        first_field_indices[line_count] = field_count
        is_comment = text[offset] == _COMMENT_MARKER
        while offset < len(text) and text[offset] != _LINE_FEED and text[offset] != _CARRIAGE_RETURN:
            if is_comment or text[offset] <= _SPACE:
                offset += 1
                continue
            starts[field_count] = offset
            is_remainder = field_count - first_field_indices[line_count] == max_splits
            while offset + _VECTOR_BYTES <= len(text):
                chunk = load(text, offset, _VECTOR_BYTES)
                if is_remainder:
                    delimiter_bits = movemask((chunk == _LINE_FEED) | (chunk == _CARRIAGE_RETURN))
                else:
                    delimiter_bits = movemask(chunk <= _SPACE)
                run_length = count_trailing_zeros(delimiter_bits | 1 << _VECTOR_BYTES)
                offset += run_length
                if run_length < _VECTOR_BYTES:
                    break
            while offset < len(text) and (
                text[offset] > _SPACE or (is_remainder and text[offset] not in (_LINE_FEED, _CARRIAGE_RETURN))
            ):
                offset += 1
            stops[field_count] = offset
            field_count += 1
        if field_count > first_field_indices[line_count]:
            line_numbers[line_count] = line_number
            line_count += 1
        is_crlf = offset + 1 < len(text) and text[offset] == _CARRIAGE_RETURN and text[offset + 1] == _LINE_FEED
        offset += 2 if is_crlf else 1
    first_field_indices[line_count] = field_count
    return field_count, line_count
