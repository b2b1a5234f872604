"""Names of chromosomes, and filters that leave nothing to test."""

import numpy as np
import pytest

from genokern import InputError, epistasis
from genokern.epistasis.chromosomes import normalize_chromosome
from tests.epistasis.helpers import GENOTYPES, IS_CASE, scan_pairs, write_bed_study, write_table, write_vcf

CONTIGS = {
    "X": "chrX 23 0X NC_000023.10 NC_000023.11 CM000685.2 NC_060947.1 CP068255.2 NC_000086.8 CM001013.3 "
    "chrX_KI270880v1_alt KI270881.1 CHR_HSCHRX_1_CTG3 chrX_GL456233_random GRCh38#0#chrX",
    "Y": "y 24 NC_000024.10 CM000686.2 NC_060948.1 CP086569.2 NC_000087.8 CM001014.3 "
    "chrY_KI270740v1_random NT_187395.1",
    "MT": "chrM 26 NC_012920.1 J01415.2 CP068254.1 NC_005089.1 AY172335.1",
    "1": "chr1 NC_000001.11 CM000663.2 NC_060925.1 CP068277.2 NC_000067.7 CM000994.3",
    "XY": "25 chrXY",
}


@pytest.mark.parametrize("expected", CONTIGS)
def test_contig_names_are_normalized(expected):
    assert {normalize_chromosome(name, 22) for name in CONTIGS[expected].split()} == {expected}


@pytest.mark.parametrize("name", ["NC_000025.1", "XENOPUS_1", "YHET1", "SCAFFOLD_X"])
def test_other_contig_names_are_unchanged(name):
    assert normalize_chromosome(name, 22) == name


def test_accession_of_chromosome_x_is_skipped():
    hits = scan_pairs(
        write_vcf(chromosomes=["NC_000001.11", "NC_000023.11", "NC_000002.12"]), IS_CASE, chromosomes="1-2"
    )
    assert (hits.members.tolist(), hits.skipped) == ([[0, 2]], {"on chromosome X or Y": 1})


def test_numeric_codes_are_reported():
    hits = scan_pairs(write_bed_study(chromosomes=["1", "2", "23"]))
    assert hits.input_summary.inferred["chromosome codes"] == "23 is X (autosomes 22)"


@pytest.mark.parametrize("chromosomes", [["23", "24", "1"], ["1", "23", "X"]])
def test_autosomes_with_codes_of_sex_chromosomes_need_autosome_count(chromosomes):
    with pytest.raises(InputError, match=r"number with autosomes$"):
        scan_pairs(write_bed_study(chromosomes=chromosomes))
    assert scan_pairs("s", autosomes=26).tests == (1 if "X" in chromosomes else 3)


def test_declared_autosome_count_applies():
    path = write_vcf(chromosomes=["23", "24", "29"], meta="##chrSet=<autosomePairCt=29,X,Y,XY,M>\n")
    assert scan_pairs(path, IS_CASE).tests == 3


@pytest.mark.parametrize("scan", [epistasis.pairs, epistasis.triples])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maf": 0.5}, "minor allele frequency under 0.5: "),
        ({"exclude": ["v1", "v2"]}, "among 1 of 3 variants .*by name: 2"),
        ({"min_distance": 10}, "closer than min_distance"),
    ],
)
def test_filters_that_leave_no_test_raise_error_with_cause(scan, options, message):
    with pytest.raises(InputError, match=f"are left to test.*{message}"):
        scan(write_bed_study(chromosomes="111"), **options)


def test_pairs_without_common_samples_are_counted_and_rejected_if_alone():
    genotypes = GENOTYPES.copy()
    genotypes[:60, 0] = genotypes[60:, 1] = -1
    assert list(scan_pairs(genotypes, IS_CASE).input_summary.filtered["pairs"].values()) == [1]
    with pytest.raises(InputError, match=r"no pairs are left to test.*missing calls"):
        scan_pairs(genotypes[:, :2], IS_CASE)


def test_exact_variant_name_takes_precedence_over_case_insensitive_match():
    write_bed_study()
    write_table("s.bim", "", "1", ["snpA", "snpa", "snpB"], "0", [1, 2, 3], "G", "A")
    hits = scan_pairs("s", exclude=["snpa", "absent"])
    np.testing.assert_array_equal(hits.members, [[0, 2]])
    assert hits.input_summary.filtered["names in the exclude list"] == {"matching no variant": 1}
