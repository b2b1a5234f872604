"""PairHMM batch files as the `Region` objects of the public API."""

from pathlib import Path

import genokern


def read_regions(path: str | Path, has_gap_qualities: bool = True) -> list:
    """Return the batches in `path` as regions of strings. Without `has_gap_qualities`, those have their defaults."""
    lines = iter(Path(path).read_text().splitlines())
    regions = []
    for header in lines:
        read_count, haplotype_count = map(int, header.split())
        read_fields = [next(lines).split() for _ in range(read_count)]
        haplotypes = [next(lines) for _ in range(haplotype_count)]
        bases, qualities, insertion, deletion, continuation = zip(*read_fields, strict=True)
        region = genokern.pairhmm.Region(bases, qualities, haplotypes)
        if has_gap_qualities:
            region = region._replace(insertion=insertion, deletion=deletion, continuation=continuation)
        regions.append(region)
    return regions


def count_cells(regions: list) -> int:
    """Return the sum of read length times haplotype length over all pairs of `regions`."""
    return sum(sum(map(len, reads)) * sum(map(len, haplotypes)) for reads, _, haplotypes, *_ in regions)
