"""Normalizing a chromosome's name, numeric code or accession to its number, X, Y, XY or MT."""

import re

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError, format_option
from genokern.formats.tables.fields import Strings

DEFAULT_AUTOSOME_COUNT = 22
SEX_CHROMOSOMES = ("X", "Y")
_NUMBERED_AFTER_AUTOSOMES = (*SEX_CHROMOSOMES, "XY", "MT")
_HUMAN_CHROMOSOMES = (*map(str, range(1, 23)), "X", "Y")
_MOUSE_CHROMOSOMES = (*map(str, range(1, 20)), "X", "Y")
# Accessions without their versions, which differ between assemblies.
_NAMES_BY_ALIAS = {
    # GRCh37 and GRCh38, in RefSeq and GenBank.
    **{f"NC_{1 + index:06}": name for index, name in enumerate(_HUMAN_CHROMOSOMES)},
    **{f"CM{663 + index:06}": name for index, name in enumerate(_HUMAN_CHROMOSOMES)},
    # T2T-CHM13. GenBank's accessions descend, and its Y is from another individual.
    **{f"NC_{60925 + index:06}": name for index, name in enumerate(_HUMAN_CHROMOSOMES)},
    **{f"CP{68277 - index:06}": name for index, name in enumerate(_HUMAN_CHROMOSOMES[:-1])},
    "CP086569": "Y",
    # GRCm38 and GRCm39.
    **{f"NC_{67 + index:06}": name for index, name in enumerate(_MOUSE_CHROMOSOMES)},
    **{f"CM{994 + index:06}": name for index, name in enumerate(_MOUSE_CHROMOSOMES)},
    # Alternate and unlocalized scaffolds: human, then mouse.
    **dict.fromkeys(["KI270880", "KI270881", "KI270913", "NT_187634", "NT_187635", "NT_187667"], "X"),
    **dict.fromkeys(["KI270740", "NT_187395"], "Y"),
    **dict.fromkeys(["GL456233", "NT_165789"], "X"),
    **dict.fromkeys(["JH584300", "JH584301", "JH584302", "JH584303"], "Y"),
    **dict.fromkeys(["NC_012920", "J01415", "CP068254", "NC_005089", "AY172335", "M", "0M"], "MT"),
}
# Such as X, 0X (PLINK), X_KI270880v1_alt (UCSC) and HSCHRX_1_CTG3 (GRC).
_SEX_CONTIG_PATTERN = re.compile(r"(?:0|_?HSCHR|_?MMCHR)?([XY])(?:_.*)?")
_RANGE_PATTERN = re.compile(r"(?:chr)?(\d{1,4})-(?:chr)?(\d{1,4})", re.IGNORECASE)
_MAX_COMPARED_CODE_BYTES = 64


def normalize_chromosome(code: str, autosome_count: int) -> str:
    """Return the normalized name of `code`. PLINK numbers X, Y, XY and MT after the `autosome_count` autosomes."""
    # Pangenome tools write `assembly#haplotype#contig`.
    name = code.upper().rpartition("#")[2].removeprefix("CHR").removesuffix(".0")
    if name.isdecimal():
        offset = int(name) - autosome_count - 1
        return _NUMBERED_AFTER_AUTOSOMES[offset] if 0 <= offset < len(_NUMBERED_AFTER_AUTOSOMES) else str(int(name))
    if sex_contig := _SEX_CONTIG_PATTERN.fullmatch(name):
        return sex_contig[1]
    return _NAMES_BY_ALIAS.get(name.partition(".")[0], name)


def index_chromosomes(codes: Strings, autosome_count: int) -> tuple[list[str], NDArray[np.int64]]:
    """Return the normalized `codes` in order of first appearance, and each variant's index in that list."""
    run_starts = _find_run_starts(codes)
    indices: dict[str, int] = {}
    names = (normalize_chromosome(code, autosome_count) for code in codes[run_starts].tolist())
    run_indices = np.array([indices.setdefault(name, len(indices)) for name in names], np.int64)
    return list(indices), np.repeat(run_indices, np.diff(run_starts, append=len(codes)))


def describe_numeric_codes(codes: Strings, autosome_count: int, source: str) -> str | None:
    """Return how the numbers above `autosome_count` in `codes` are read, such as `23 is X`, if there are any.

    Raises:
        InputError: The codes of the file `source` show that the species has more autosomes.
    """
    names_by_number: dict[int, str] = {}
    named_chromosomes = set()
    for code in set(codes[_find_run_starts(codes)].tolist()):
        name = normalize_chromosome(code, autosome_count)
        digits = code.upper().removeprefix("CHR").removesuffix(".0")
        if not digits.isdecimal():
            named_chromosomes.add(name)
        elif int(digits) > autosome_count:
            names_by_number[int(digits)] = name
    for number, name in sorted(names_by_number.items(), reverse=True):
        if name.isdecimal() or (name in SEX_CHROMOSOMES and name in named_chromosomes):
            chromosomes = f"a chromosome {number}" if name.isdecimal() else f"both a chromosome {number} and {name}"
            raise InputError(
                f"{source} has {chromosomes}, so with {autosome_count} autosomes it is unclear which numbers "
                f"mean X and Y; give the species' number with {format_option('autosomes')}"
            )
    return ", ".join(f"{number} is {name}" for number, name in sorted(names_by_number.items())) or None


def parse_chromosome_list(text: str, autosome_count: int) -> list[str]:
    """Return the normalized chromosomes in `text`, which is like `1-4,22`."""
    names: list[str] = []
    for part in text.replace(",", " ").split():
        if range_match := _RANGE_PATTERN.fullmatch(part):
            names += map(str, range(int(range_match[1]), int(range_match[2]) + 1))
        else:
            names.append(part)
    return [normalize_chromosome(name, autosome_count) for name in names]


def _find_run_starts(codes: Strings) -> NDArray[np.int64]:
    """Return the indices at which an element of `codes` differs from its predecessor."""
    prefixes = codes.to_fixed_width(_MAX_COMPARED_CODE_BYTES)
    return np.flatnonzero(np.append(True, prefixes[1:] != prefixes[:-1])[: len(prefixes)])
