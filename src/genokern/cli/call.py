"""The command `genokern call`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import genokern
from genokern.calling.options import DEFAULT_PLOIDY
from genokern.cli.options import EngineOptions
from genokern.errors import InputError

_INDEX_SUFFIXES = (".bai", ".csi", ".crai", ".fai", ".gzi")


def call_variants(
    alignments: Path,
    /,
    *,
    reference: Annotated[Path, Parameter(alias="-R")],
    region: Annotated[list[str] | None, Parameter(alias=["-L", "--regions"])] = None,
    sample: str | None = None,
    ploidy: int = DEFAULT_PLOIDY,
    haploid: list[str] | None = None,
    options: EngineOptions = EngineOptions(),
) -> None:
    """Call one sample's SNPs and indels from short reads, as VCF. An output named .vcf.gz is bgzipped and indexed.

    Args:
        alignments: A sorted and indexed BAM or CRAM file.
        reference: The FASTA file that the reads were aligned to, uncompressed or bgzipped.
        region: A contig, a span like chr1:100-200, or a BED, interval list or VCF file. It may be repeated.
        sample: The sample to call, if the file has several.
        ploidy: The ploidy of all regions, 1 or 2.
        haploid: A region or file of regions to call with a ploidy of 1, such as chrY. It may be repeated.
    """
    if options.output and options.output.suffix.lower() == ".bcf":
        raise InputError(f"cannot write {options.output}; its suffix must be .vcf or .vcf.gz")
    regions = region or []
    haploid_regions = haploid or []
    index_stems = alignments, alignments.parent / alignments.stem, reference
    index_paths = [Path(f"{stem}{suffix}") for stem in index_stems for suffix in _INDEX_SUFFIXES]
    input_paths = [alignments, reference, *index_paths, *map(Path, regions + haploid_regions)]
    with options.open_outputs(input_paths) as save_result:
        calls = genokern.calling.stream(
            alignments,
            reference,
            regions=regions,
            sample=sample,
            ploidy=ploidy,
            haploid=haploid_regions,
            **options.run_options,
        )
        save_result(calls)
