"""The header of a VCF output: typed field declarations, and the rules for contig and sample names."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple
from urllib.parse import quote

from genokern import __version__

_FIXED_COLUMN_NAMES = ("#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO")
# VCF has no escapes for these: they end the contig's header line, or make its records look like header lines.
_UNWRITABLE_CONTIG_CHARACTER = re.compile(r'^[#"]|[,<>\x00-\x1f\x7f]')
# VCF 4.3, section 1.4.7, forbids these characters in a contig name. A line that starts with # is a header line.
_NONSTANDARD_CONTIG_CHARACTER = re.compile(r"^[*=#]|[^0-9A-Za-z!#$%&*+./:;=?@^_|~-]")
_DESCRIPTION_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": " ", "\r": " "})


class FieldType(StrEnum):
    """The `Type` of an INFO or FORMAT field."""

    INTEGER = "Integer"
    FLOAT = "Float"
    FLAG = "Flag"
    STRING = "String"


class FieldDeclaration(NamedTuple):
    """An INFO or FORMAT field, with the precision of its numbers."""

    name: str
    number: int | Literal["A", "R", "G", "."]
    """The value count: a constant, one for each ALT allele (A), allele (R) or genotype (G), or any (.)."""
    type: FieldType
    description: str
    decimals: int = 0
    """The fixed number of decimals. Halves are rounded away from zero."""
    significant_digits: int | None = None
    """If it is set, numbers are formatted as by `%g` with this precision, and `decimals` is ignored."""


@dataclass(frozen=True)
class VcfHeader:
    """The declarations of a VCF file. Records list their fields in the order of these declarations."""

    contig_lengths: Mapping[str, int]
    """The length of each contig by its name, which `find_unwritable_character` must accept."""
    sample_names: Sequence[str] = ()
    filters: Mapping[str, str] = field(default_factory=dict)
    """The description of each filter by its name."""
    info_fields: Sequence[FieldDeclaration] = ()
    format_fields: Sequence[FieldDeclaration] = ()
    quality_decimals: int = 2
    """The number of decimals of QUAL."""
    lists_contigs_first: bool = False
    """Whether the contig lines precede the other declarations."""

    def __post_init__(self) -> None:
        unwritable_name = next(filter(find_unwritable_character, self.contig_lengths), None)
        if unwritable_name is not None:
            raise ValueError(f"VCF cannot represent the contig name {unwritable_name!r}; apply escape_contig_name")

    @functools.cached_property
    def contig_names(self) -> list[str]:
        """The contig names in the order of the header. Records refer to them by index."""
        return list(self.contig_lengths)

    @functools.cached_property
    def contig_indices(self) -> dict[str, int]:
        """The index of each name in `contig_names`."""
        return {name: index for index, name in enumerate(self.contig_lengths)}

    def to_bytes(self) -> bytes:
        """Return the header lines, each with its line feed."""
        contig_lines = [f"##contig=<ID={name},length={length}>" for name, length in self.contig_lengths.items()]
        field_lines = [
            *(f"##FILTER=<ID={name},{_format_description(text)}>" for name, text in self.filters.items()),
            *(_format_declaration("INFO", declaration) for declaration in self.info_fields),
            *(_format_declaration("FORMAT", declaration) for declaration in self.format_fields),
        ]
        sample_columns = ["FORMAT", *map(escape_sample_name, self.sample_names)] if self.sample_names else []
        lines = [
            "##fileformat=VCFv4.2",
            f"##source=genokern {__version__}",
            *(contig_lines + field_lines if self.lists_contigs_first else field_lines + contig_lines),
            "\t".join([*_FIXED_COLUMN_NAMES, *sample_columns]),
        ]
        return "\n".join(lines).encode() + b"\n"


def find_unwritable_character(contig_name: str) -> str | None:
    """Return the first character of `contig_name` that would corrupt a VCF file, or None."""
    match = _UNWRITABLE_CONTIG_CHARACTER.search(contig_name)
    return match[0] if match else None


def escape_contig_name(contig_name: str) -> str:
    """Return `contig_name` with percent-encoding for each character that the VCF specification forbids."""
    return _NONSTANDARD_CONTIG_CHARACTER.sub(lambda match: quote(match[0], safe=""), contig_name)


def escape_sample_name(sample_name: str) -> str:
    """Return `sample_name` with one space for each run of whitespace, and an escape for each unprintable character."""
    characters = " ".join(sample_name.split())
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in characters)


def _format_declaration(section: str, declaration: FieldDeclaration) -> str:
    """Return the header line of `declaration` in `section`, which is INFO or FORMAT."""
    return (
        f"##{section}=<ID={declaration.name},Number={declaration.number},Type={declaration.type},"
        f"{_format_description(declaration.description)}>"
    )


def _format_description(description: str) -> str:
    """Return the quoted `Description` attribute for `description`."""
    return f'Description="{description.translate(_DESCRIPTION_ESCAPES)}"'
