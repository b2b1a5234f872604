"""Sets of genomic intervals, from regions such as `chr1:100-200` or from files of regions."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from genokern.errors import InputError
from genokern.formats.variants.interval_files import CONTIG_END, Interval, parse_interval_file, parse_region
from genokern.input_summary import InputSummary
from genokern.io.input_files import decode_lines, read_text
from genokern.io.paths import PathLike, to_path_list

type Intervals = dict[str, list[tuple[int, int]]]
"""The sorted, disjoint spans of each contig, each with a 0-based start and an exclusive stop."""
_FILE_NAME_PATTERN = re.compile(r"\.(bed|interval_list|intervals|list|vcf|txt|tsv|csv)(\.b?gz)?$", re.IGNORECASE)
# The memory of Python's objects for a line, its fields and its interval.
_BYTES_PER_LINE = 400
_BYTES_PER_CHARACTER = 3


def read_intervals(
    regions: PathLike | Iterable[PathLike],
    lengths: Mapping[str, int],
    summary: InputSummary | None = None,
    reserve_memory: Callable[[int, str], None] | None = None,
) -> Intervals:
    """Return the union of `regions`, which are contigs, 1-based inclusive spans or paths of files.

    `lengths` gives the contigs' lengths and order; contigs that it lacks come first. `summary` records the format of
    each file and its empty intervals. `reserve_memory` receives the bytes that a file needs, and their purpose.
    """
    summary = summary or InputSummary()
    spans_by_contig = defaultdict(list)
    for region in map(str, to_path_list(regions)):
        if region not in lengths and (Path(region).exists() or _FILE_NAME_PATTERN.search(region)):
            intervals = _read_interval_file(region, lengths, summary, reserve_memory)
        else:
            intervals = [parse_region(region, lengths)]
        for contig, start, stop in intervals:
            spans_by_contig[contig].append((start, min(stop, lengths.get(contig, CONTIG_END))))
    ranks = {name: rank for rank, name in enumerate(lengths)}
    contigs = sorted(spans_by_contig, key=lambda name: ranks.get(name, -1))
    return {name: _merge_spans(spans_by_contig[name]) for name in contigs}


def _read_interval_file(
    path: str, lengths: Mapping[str, int], summary: InputSummary, reserve_memory: Callable[[int, str], None] | None
) -> list[Interval]:
    """Return the intervals of the file at `path`, and count in `summary` those that contain no base of `lengths`."""
    text = read_text(path)
    if reserve_memory:
        line_count = max(text.count(b"\n"), text.count(b"\r"))
        reserve_memory(
            line_count * _BYTES_PER_LINE + len(text) * _BYTES_PER_CHARACTER, f"calling the regions of {path}"
        )
    description, intervals = parse_interval_file(decode_lines(text, path), path, lengths)
    if not intervals:
        raise InputError(f"{path} lists no regions; each line needs a contig, a start and an end")
    file_summary = InputSummary(inferred={f"regions of {path}": description})
    zero_length_count = sum(start == stop for _, start, stop in intervals)
    outside_count = sum(lengths[contig] <= start < stop for contig, start, stop in intervals)
    file_summary.add_filtered("regions", "zero length", zero_length_count)
    file_summary.add_filtered("regions", "beyond the end of the contig", outside_count)
    if zero_length_count + outside_count == len(intervals):
        raise InputError(
            f"no region of {path} contains a base ({file_summary.format_reasons('regions')}); "
            f"it was read as {description}, so check its coordinates and its assembly"
        )
    summary.merge(file_summary)
    return intervals


def _merge_spans(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the sorted union of `spans`, without empty ones."""
    merged_spans: list[tuple[int, int]] = []
    for start, stop in sorted(spans):
        if merged_spans and start <= merged_spans[-1][1]:
            merged_spans[-1] = merged_spans[-1][0], max(merged_spans[-1][1], stop)
        elif start < stop:
            merged_spans.append((start, stop))
    return merged_spans
