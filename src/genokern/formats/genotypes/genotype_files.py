"""Finding the files of a study from any one of them, and selecting the reader for their format."""

import codecs
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from genokern.errors import InputError
from genokern.formats.genotypes import pgen, plink, text_formats, vcf
from genokern.formats.genotypes.genotype_data import Genotypes
from genokern.formats.genotypes.load_context import LoadContext
from genokern.io.input_files import COMPRESSION_SUFFIXES, open_input, read_block
from genokern.io.paths import PathLike

type _Reader = Callable[..., Genotypes]

_OPTIONAL_SUFFIXES = ("", *COMPRESSION_SUFFIXES)
# In order of preference. A reader takes the paths with these extensions, followed by a `LoadContext`.
_READERS_BY_EXTENSIONS: dict[tuple[str, ...], _Reader] = {
    ("bed", "bim", "fam"): plink.read_bed_study,
    ("pgen", "pvar", "psam"): pgen.read_pgen_study,
    ("pgen", "bim", "fam"): pgen.read_pgen_study,
    ("pgen", "pvar", "fam"): pgen.read_pgen_study,
    ("pgen", "bim", "psam"): pgen.read_pgen_study,
    ("tped", "tfam"): text_formats.read_tped,
    ("ped", "map"): text_formats.read_ped,
    ("vcf",): vcf.read_vcf,
    ("bcf",): vcf.read_bcf,
}
_READERS_BY_SIGNATURE: dict[bytes, _Reader] = {b"##f": vcf.read_vcf, b"#CH": vcf.read_vcf, b"BCF": vcf.read_bcf}
_READERS_WITH_SAMPLE_FILE = (plink.read_bed_study, pgen.read_pgen_study, text_formats.read_tped)
_EXTENSION_PATTERN = "|".join(extension for extensions in _READERS_BY_EXTENSIONS for extension in extensions)
_SUFFIX_PATTERN = "|".join(map(re.escape, _OPTIONAL_SUFFIXES))
_FILE_NAME = re.compile(rf"(?P<prefix>.*)\.(?P<extension>{_EXTENSION_PATTERN})(?:{_SUFFIX_PATTERN})", re.IGNORECASE)
_HEAD_BYTES = 64


class GenotypeFiles(NamedTuple):
    """The files of one study, and the function that reads them."""

    paths: list[Path]
    reader: _Reader

    @classmethod
    def from_path(cls, path_or_prefix: PathLike) -> "GenotypeFiles":
        """Return the file set that contains `path_or_prefix` or has it as its prefix.

        The format of a file without a known extension is detected from its content. A missing file is an `InputError`.
        """
        path = Path(path_or_prefix)
        name_match = _FILE_NAME.fullmatch(os.fspath(path_or_prefix))
        prefix = name_match["prefix"] if name_match else os.fspath(path_or_prefix)

        def find_file(extension: str) -> Path | None:
            candidates = (
                Path(f"{prefix}.{cased_extension}{suffix}")
                for suffix in _OPTIONAL_SUFFIXES
                for cased_extension in (extension, extension.upper())
            )
            # The named file takes precedence over one that differs in case or compression.
            return min(filter(Path.exists, candidates), key=lambda candidate: candidate != path, default=None)

        if not name_match and path.is_file() and not find_file("bed"):
            return cls([path], _detect_reader(path))
        if name_match:
            formats = [names for names in _READERS_BY_EXTENSIONS if name_match["extension"].lower() in names]
        else:
            formats = [names for names in _READERS_BY_EXTENSIONS if find_file(names[0])]
        # A .bim and a .fam file can belong to a .bed or a .pgen file.
        complete_formats = [names for names in formats if all(map(find_file, names))]
        partial_formats = [names for names in formats if find_file(names[0])]
        extensions = (complete_formats or partial_formats or formats or list(_READERS_BY_EXTENSIONS))[0]
        paths = []
        for extension in extensions:
            member_path = find_file(extension)
            if member_path is None:
                raise InputError(f"{prefix}.{extension} does not exist; pass one of a study's files, or their prefix")
            paths.append(member_path)
        return cls(paths, _READERS_BY_EXTENSIONS[extensions])

    @property
    def sample_file(self) -> Path | None:
        """The .fam, .tfam or .psam file, if the format has one."""
        return self.paths[-1] if self.reader in _READERS_WITH_SAMPLE_FILE else None

    def read_genotypes(self, context: LoadContext) -> Genotypes:
        """Return the study in these files, within the memory limit of `context`. A .bed file is memory-mapped."""
        context.input_summary.inferred["genotypes"] = str(self.paths[0])
        genotypes = self.reader(*self.paths, context)
        if not len(genotypes.calls):
            raise InputError(f"{self.paths[0]} lists no variants")
        return genotypes


def _detect_reader(path: Path) -> _Reader:
    """Return the reader for the signature of the file at `path`. BOOST's format has none."""
    with open_input(path) as stream:
        signature = read_block(stream, path, _HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()[:3]
    return _READERS_BY_SIGNATURE.get(signature, text_formats.read_boost)
