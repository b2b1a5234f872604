"""The tabix index of a bgzipped VCF output."""

import gzip
import itertools
import re
from pathlib import Path

from genokern.errors import InputError
from genokern.io.output_streams import silence_htslib

INDEXED_SUFFIXES = (".vcf.gz", ".vcf.bgz")
INDEX_SUFFIXES = (".tbi", ".csi")
_MAX_TBI_CONTIG_LENGTH = 2**29


def write_vcf_index(vcf_path: Path, index_path: Path, output_name: str) -> str:
    """Write the index of `vcf_path` to `index_path`, and return its format's suffix. Errors name `output_name`."""
    import pysam

    with gzip.GzipFile(vcf_path) as lines:
        header = b"".join(itertools.takewhile(re.compile(b"##").match, lines))
    if not header.startswith(b"##fileformat=VCF"):
        raise InputError(f"the output is not VCF, so it cannot be named {output_name}; choose another suffix")
    needs_csi = any(int(length) > _MAX_TBI_CONTIG_LENGTH for length in re.findall(rb",length=(\d+)", header))
    suffix = ".csi" if needs_csi else ".tbi"
    try:
        with silence_htslib():
            pysam.tabix_index(str(vcf_path), preset="vcf", csi=needs_csi, index=str(index_path), force=True)
    except OSError:
        raise InputError(f"cannot write {output_name}{suffix}; check that the disk is not full") from None
    return suffix
