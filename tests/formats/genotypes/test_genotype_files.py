"""Dosages, multiallelic and unnamed variants, and sets of files, which give the same result in every format."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from genokern import InputError, epistasis
from genokern.cli import run_command
from tests.epistasis.helpers import (
    CODES,
    GENOTYPES,
    IS_CASE,
    NAMES,
    SAMPLE_COUNT,
    SEXES,
    assert_statistics,
    format_calls,
    scan_pairs,
    write_bed_study,
    write_table,
    write_vcf,
)

DOSAGES = (GENOTYPES + np.random.default_rng(1).uniform(-0.45, 0.45, GENOTYPES.shape)).clip(0, 2)


def write_pgen(dosages=None, alleles=None, pvar_header="#CHROM POS ID REF ALT"):
    """Write s.pgen from `dosages` or from `alleles`, which are [variant, sample, 2], or else from the hard calls."""
    pgenlib = pytest.importorskip("pgenlib")
    options = {"dosage_present": dosages is not None, "allele_ct_limit": 2 if alleles is None else 3}
    with pgenlib.PgenWriter(b"s.pgen", SAMPLE_COUNT, variant_ct=3, nonref_flags=False, **options) as writer:
        for index in range(3):
            if dosages is not None:
                writer.append_dosages(dosages[:, index].astype(np.float32))
            elif alleles is not None:
                writer.append_alleles(alleles[index].astype(np.int32).ravel(), allele_ct=3)
            else:
                writer.append_biallelic(GENOTYPES[:, index].copy())
    write_table("s.pvar", pvar_header, [1, 2, 3], [1, 2, 3], ".", "A", "G" if alleles is None else "C,G")
    write_table("s.psam", "#IID SEX T2D CAD", NAMES, SEXES, CODES, SEXES, separator="\t")
    return "s.pgen"


@pytest.mark.parametrize(
    ("keys", "calls"),
    [
        ("GT", ("|0|0", "/0/1", "|1|1")),
        ("DS", ("0.49", "5e-1", "1.51")),
        ("DP:DS", ("9:-0", "9:1.5", "9:2")),
        ("GP", ("0.4,0.3,0.3", "0,1,0", "1e-3,.2,.799")),
        ("GT:DS", ("0/0:2", "0/1:0", "1/1")),
    ],
)
def test_gt_ds_and_gp_give_the_same_calls(keys, calls):
    records = [("G", keys, format_calls(copies, calls)) for copies in GENOTYPES.T]
    assert_statistics(scan_pairs(write_vcf(records), IS_CASE))


@pytest.mark.parametrize(
    ("keys", "calls"), [("DS", ("0,0", "0.1,0.8", "0,2")), ("GP", ("1,0,0,0,0,0", "0,0,0,1,0,0", "0,0,0,0,0,1"))]
)
def test_multiallelic_dosages_give_nearest_genotype(keys, calls):
    records = [("C,G", keys, format_calls(copies, calls)) for copies in GENOTYPES.T]
    assert_statistics(scan_pairs(write_vcf(records), IS_CASE))


@pytest.mark.parametrize(
    ("keys", "field"), [("DS", "2.5"), ("DS", "-1"), ("DS", "x"), ("GP", "0,30,255"), ("DP:GT", "9:0/1")]
)
def test_invalid_vcf_field_is_error_with_line_number(keys, field):
    with pytest.raises(InputError, match=r"s\.vcf, line 3"):
        scan_pairs(write_vcf([("G", keys, [field] * SAMPLE_COUNT)] * 3), IS_CASE)


def test_missing_genotype_takes_dosage_only_in_plink_export():
    records = [("G", "GT:DS", [f"./.:{copies[0]}", *format_calls(copies[1:])]) for copies in GENOTYPES.T]
    assert_statistics(scan_pairs(write_vcf(records), IS_CASE), GENOTYPES[1:], IS_CASE[1:])
    assert_statistics(scan_pairs(write_vcf(records, meta="##source=PLINKv2.00\n"), IS_CASE))


def test_record_without_genotypes_and_half_calls_are_counted():
    records = [("G", "GT", ["./1", *format_calls(copies[1:])]) for copies in GENOTYPES.T]
    hits = scan_pairs(write_vcf([*records, ("G", "DP", ["9"] * SAMPLE_COUNT)], chromosomes="1234"), IS_CASE)
    assert_statistics(hits, GENOTYPES[1:], IS_CASE[1:])
    assert hits.input_summary.filtered == {
        "calls": {"half missing": 3, "in a record without GT, DS or GP": SAMPLE_COUNT},
        "variants": {"with fewer than two genotypes": 1},
    }


def test_concatenated_vcf_with_other_sample_order_is_error():
    text = Path(write_vcf()).read_text()
    Path("twice.vcf").write_text(text + text)
    assert scan_pairs("twice.vcf", IS_CASE).tests == 15
    Path("twice.vcf").write_text(text + Path(write_vcf(names=NAMES[::-1])).read_text())
    with pytest.raises(InputError, match="line 7: a second #CHROM line"):
        scan_pairs("twice.vcf", IS_CASE)


def test_pgen_dosage_gives_nearest_genotype():
    hits = scan_pairs(write_pgen(dosages=DOSAGES))
    assert_statistics(hits)
    assert "dosages" in hits.input_summary.inferred


def test_multiallelic_pgen_equals_vcf():
    alleles = np.array([[0, 0], [0, 2], [2, 2]])[GENOTYPES.T]
    alleles[:, :4, 0] = 1
    alleles.sort(axis=2)
    records = [("C,G", "GT", [f"{first}/{second}" for first, second in pairs]) for pairs in alleles]
    actual = scan_pairs(write_pgen(alleles=alleles))
    expected = scan_pairs(write_vcf(records), IS_CASE)
    assert_statistics(actual, GENOTYPES[4:], IS_CASE[4:])
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame())
    assert actual.input_summary.filtered == expected.input_summary.filtered == {"calls": {"with a third allele": 12}}
    for name in ("pgen", "vcf"):
        epistasis.convert(f"s.{name}", name)
    assert Path("pgen.bim").read_text() == Path("vcf.bim").read_text()


def test_unnamed_variants_get_names_of_vcf():
    write_bed_study()
    write_table("s.bim", "", [1, 2, 3], ".", "0", [1, 2, 3], "G", "A")
    for path in ("s.bed", write_pgen(), write_vcf()):
        assert scan_pairs(path, IS_CASE).to_frame().SNP1.tolist() == ["1:1:A:G", "1:1:A:G", "2:2:A:G"]


def test_phenotype_name_selects_column_of_psam():
    write_pgen()
    assert_statistics(scan_pairs("s", phenotype_name="CAD"), is_case=np.array(SEXES, int) - 1)
    assert scan_pairs("s").input_summary.inferred["phenotype"].startswith("column T2D of s.psam")


@pytest.mark.parametrize("path", ["s", "s.pgen", "s.bim", "s.fam"])
def test_pgen_is_read_with_bim_and_fam(path):
    write_pgen()
    write_bed_study()
    for unused_path in ("s.bed", "s.pvar", "s.psam"):
        Path(unused_path).unlink()
    assert_statistics(scan_pairs(path))


@pytest.mark.parametrize(
    ("path", "size", "message"),
    [
        ("s.pvar", -10, "s.pvar lists 2 variants"),
        ("s.psam", -11, "s.psam lists 119 samples"),
        ("s.pgen", -5, "s.pgen is corrupt"),
        ("s.pgen", 2, "s.pgen is not a valid"),
    ],
)
def test_truncated_file_of_pgen_set_is_named(path, size, message):
    write_pgen()
    Path(path).write_bytes(Path(path).read_bytes()[:size])
    with pytest.raises(InputError, match=message):
        scan_pairs("s")


def test_names_stay_text_in_tables_plots_and_converted_files():
    write_vcf(names=['"a', "#b", "c d", "=1+1", *NAMES[4:]])
    text = Path("s.vcf").read_text()
    for position, name in enumerate(["=SUM(A1)", 'a"b', "$\\bad\x01$"], 1):
        text = text.replace(f"\t{position}\t.\t", f"\t{position}\t{name}\t")
    Path("s.vcf").write_text(text)
    scan_pairs("s.vcf", IS_CASE).plot_table(2).savefig("t.svg")
    ElementTree.parse("t.svg")
    Path("s.vcf").write_text(text.replace("\x01", ""))
    epistasis.convert("s.vcf", "c")
    assert pd.read_csv("c.fam", sep=" ", header=None)[1].tolist() == ["_a", "_b", "c_d", "=1+1", *NAMES[4:]]
    phenotypes = write_table("p", "", NAMES[4:], CODES[4:])
    assert (
        run_command(["epistasis", "pairs", "c", "--pheno", phenotypes, "--p-value", "1", "-o", "o", "--summary", "u"])
        == 0
    )
    assert pd.read_csv("o", sep="\t").SNP1.tolist() == ["'=SUM(A1)", "'=SUM(A1)", 'a"b']
    assert pd.read_csv("u", sep="\t").SNP.tolist() == ["'=SUM(A1)", 'a"b', "$\\bad$"]
