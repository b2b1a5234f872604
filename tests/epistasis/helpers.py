"""Small studies for the tests of epistasis and of its input formats."""

from pathlib import Path

import numpy as np
import pandas as pd

from genokern import epistasis
from genokern.epistasis.triple_scan.statistic import TRIPLE_SCAN
from genokern.epistasis.triple_scan.tiles import TripleTileLimits
from genokern.formats.genotypes.packed_calls import DOSAGE_TO_CODE, MAGIC, pack_codes


def generate_study(seed, samples, variants, maf=(0.05, 0.5), missing=0.0, case_fraction=0.5):
    """Return random dosages as samples x variants, with -1 for a missing call, and a 0/1 phenotype."""
    random = np.random.default_rng(seed)
    genotypes = random.binomial(2, random.uniform(*maf, variants), (samples, variants)).astype(np.int8)
    genotypes[:, ::3] = 2 - genotypes[:, ::3]
    genotypes[random.random(genotypes.shape, np.float32) < missing] = -1
    is_case = random.permutation(samples) < min(max(round(samples * case_fraction), 2), samples - 2)
    return genotypes, is_case.astype(int)


def assert_hits_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), check_exact=True)
    assert actual.tests == expected.tests


def override_triple_limits(monkeypatch, device, *variant_counts):
    """Make the triple scan on `device` use tiles with the `variant_counts` of firsts, seconds and thirds."""
    implementation = TRIPLE_SCAN.get_implementation(device.partition(":")[0])
    limits = TripleTileLimits(*variant_counts)
    monkeypatch.setattr(type(implementation), "get_task_limits", lambda self, workload: limits)


SAMPLE_COUNT = 120
GENOTYPES, IS_CASE = generate_study(17, SAMPLE_COUNT, 3, maf=(0.3, 0.5))
FAMILIES = [f"f{index}" for index in range(SAMPLE_COUNT)]
NAMES = [f"i{index}" for index in range(SAMPLE_COUNT)]
CODES = [str(1 + is_case) for is_case in IS_CASE]
SEXES = [str(1 + index % 2) for index in range(SAMPLE_COUNT)]


def scan_pairs(genotypes=GENOTYPES, phenotype=None, **options):
    return epistasis.pairs(genotypes, phenotype, p_value=1, device="cpu", **options)


def assert_statistics(hits, genotypes=GENOTYPES, is_case=IS_CASE):
    """Assert that `hits` are those of the arrays `genotypes` and `is_case`."""
    columns = ["STAT", "DF", "N"]
    pd.testing.assert_frame_equal(hits.to_frame()[columns], scan_pairs(genotypes, is_case).to_frame()[columns])


def write_table(path, header, *columns, separator=" "):
    """Write `columns` below `header`, whose words are the titles. A column that is one string is constant."""
    row_count = max(len(column) for column in columns if not isinstance(column, str))
    rows = zip(
        *([column] * row_count if isinstance(column, str) else map(str, column) for column in columns), strict=True
    )
    lines = [header.replace(" ", separator)] * bool(header) + [separator.join(row) for row in rows]
    Path(path).write_text("".join(f"{line}\n" for line in lines))
    return path


def write_bed_study(families=FAMILIES, names=NAMES, phenotypes=CODES, chromosomes="123", genotypes=GENOTYPES):
    variant_numbers = range(1, genotypes.shape[1] + 1)
    Path("s.bed").write_bytes(MAGIC + pack_codes(DOSAGE_TO_CODE[genotypes.T]).tobytes())
    variant_names = [f"v{number}" for number in variant_numbers]
    write_table("s.bim", "", list(chromosomes), variant_names, "0", variant_numbers, "G", "A")
    write_table("s.fam", "", families, names, "0", "0", SEXES, phenotypes)
    return "s"


def format_calls(dosages, calls=("0/0", "0/1", "1/1", "./.")):
    return [calls[dosage] for dosage in dosages]


def write_vcf(records=None, names=NAMES, chromosomes="123", meta=""):
    """Write s.vcf. Each of `records` is an ALT, a FORMAT and the samples' fields."""
    records = records or [("G", "GT", format_calls(dosages)) for dosages in GENOTYPES.T]
    lines = ["\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names])]
    for position, (chromosome, (alternates, keys, fields)) in enumerate(zip(chromosomes, records, strict=True), 1):
        lines.append("\t".join([chromosome, str(position), ".", "A", alternates, ".", ".", ".", keys, *fields]))
    Path("s.vcf").write_text(f"##fileformat=VCFv4.3\n{meta}" + "".join(f"{line}\n" for line in lines))
    return "s.vcf"
