"""One study in every genotype format, and the errors for invalid text files."""

import bz2
import gzip
from pathlib import Path

import numpy as np
import pysam
import pytest

from genokern import InputError, epistasis
from genokern.cli import run_command
from genokern.formats.genotypes.genotype_files import GenotypeFiles
from genokern.formats.genotypes.load_context import LoadContext
from genokern.formats.genotypes.packed_calls import DOSAGE_TO_CODE, pack_codes
from genokern.formats.genotypes.sample_files import Samples
from genokern.formats.genotypes.sample_tables import read_sample_mask
from genokern.io import input_streams
from genokern.runtime.runtime import Runtime
from tests.epistasis.helpers import generate_study

SAMPLE_COUNT = 45
VARIANT_COUNT = 9
GENOTYPES, IS_CASE = generate_study(1, SAMPLE_COUNT, VARIANT_COUNT, missing=0.05)
FAM_LINES = [f"f{index} s{index} 0 0 2 {is_case + 1}" for index, is_case in enumerate(IS_CASE)]
MAP_LINES = [f"1 v{index} 0.5 {10 + index}" for index in range(VARIANT_COUNT)]
VCF_COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"
VCF_META_LINES = (
    '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">\n'
)
COMPRESSORS = {".gz": gzip.compress, ".bz2": bz2.compress}


def format_lines(prefixes, dosage_rows, call_texts, separator=" "):
    """Return a line for each of `prefixes`. `call_texts` are those for the dosages 0, 1, 2 and -1."""
    return "".join(
        separator.join([prefix, *np.array(call_texts)[dosages]]) + "\n"
        for prefix, dosages in zip(prefixes, dosage_rows, strict=True)
    )


def format_vcf(call_texts=("0/0", "1|0:7", "1/1", "./."), alleles="A\tCT"):
    header = "\t".join([VCF_COLUMNS, *(f"s{index}" for index in range(SAMPLE_COUNT))])
    prefixes = [f"1\t{10 + index}\tv{index}\t{alleles}\t.\t.\t.\tGT:DP" for index in range(VARIANT_COUNT)]
    return f"{VCF_META_LINES}{header}\n{format_lines(prefixes, GENOTYPES.T, call_texts, '\t')}"


TPED = format_lines(MAP_LINES, GENOTYPES.T, ["A A", "ct A", "CT CT", "0 0"])
FILE_SETS = {
    "tped": {"s.tped": TPED, "s.tfam": "\n".join(FAM_LINES)},
    "tped in bzip2 with CRLF": {"s.TPED.bz2": "\n" + TPED.replace("\n", "\r\n"), "s.tfam.gz": "\n".join(FAM_LINES)},
    "ped": {
        "s.ped": format_lines(FAM_LINES, GENOTYPES, ["1 1", "1 2", "2 2", "0 0"], "\t"),
        "s.map": "\n".join(MAP_LINES),
    },
    "compound ped": {
        "s.ped.gz": format_lines(FAM_LINES, GENOTYPES, ["AA", "GA", "GG", "00"]),
        "s.map": "\n".join(MAP_LINES).replace(" 0.5", ""),
    },
    "vcf": {"s.vcf": format_vcf()},
    "haploid and half calls": {"s.vcf.gz": format_vcf(("0", "0/1", "1", "./1"))},
    "three alleles": {"calls": format_vcf(("2/2", "1/2", "1/1", "0/1"), "G\tA,C")},
}


def write_files(texts_by_path):
    """Write `texts_by_path` and the phenotype file p, and return the first path."""
    for path, text in texts_by_path.items():
        Path(path).write_bytes(COMPRESSORS.get(Path(path).suffix, bytes)(text.encode()))
    Path("p").write_text("".join(f"s{index} {is_case}\n" for index, is_case in enumerate(IS_CASE)))
    return next(iter(texts_by_path))


def read_study(path):
    return GenotypeFiles.from_path(path).read_genotypes(LoadContext(Runtime()))


def assert_scan_matches_array(path, phenotype=None, genotypes=GENOTYPES):
    """Assert that the study at `path`, and its conversion to .bed, give the statistics of `genotypes`."""
    assert (
        run_command(["epistasis", "convert", path, "-o", "converted", *(["--pheno", phenotype] if phenotype else [])])
        == 0
    )
    expected = epistasis.pairs(genotypes, IS_CASE, p_value=1)
    for actual in (epistasis.pairs(path, phenotype, p_value=1), epistasis.pairs("converted", p_value=1)):
        np.testing.assert_array_equal(actual.stat, expected.stat)


@pytest.mark.parametrize("format_name", FILE_SETS)
def test_text_format_in_small_blocks_matches_array(format_name, monkeypatch):
    monkeypatch.setattr(input_streams, "CHUNK_BYTES", 300)
    has_sample_file = len(FILE_SETS[format_name]) > 1
    assert_scan_matches_array(write_files(FILE_SETS[format_name]), None if has_sample_file else "p")


def test_conversion_preserves_alleles_and_samples():
    epistasis.convert(write_files(FILE_SETS["tped"]), "converted.bed")
    assert Path("converted.fam").read_text().splitlines() == FAM_LINES
    sample_indices = np.arange(SAMPLE_COUNT)
    calls = np.frombuffer(Path("converted.bed").read_bytes()[3:], np.uint8).reshape(VARIANT_COUNT, -1)
    code_rows = calls[:, sample_indices // 4] >> 2 * (sample_indices % 4) & 3
    bim_lines = Path("converted.bim").read_text().splitlines()
    for bim_line, map_line, codes, expected in zip(bim_lines, MAP_LINES, code_rows, GENOTYPES.T, strict=True):
        *fields, first_allele, second_allele = bim_line.upper().split()
        assert fields == map_line.upper().split()
        assert {first_allele, second_allele} == {"A", "CT"}
        code_to_dosage = np.array([2, -1, 1, 0] if first_allele == "CT" else [0, -1, 1, 2])
        np.testing.assert_array_equal(code_to_dosage[codes], expected)


def test_trailing_spaces_in_vcf_are_ignored():
    Path("v.vcf").write_text(f"{VCF_COLUMNS}\ta\tb \n  \n1\t1\t.\tC\tA\t.\t.\t.\tGT\t0/0\t1/1  \n")
    assert read_study("v.vcf").calls.tolist() == [[3]]


def test_only_retained_vcf_fields_must_be_utf8():
    template = f"{VCF_COLUMNS}\ta\tb\n1\t1\t{{}}\tC\tA\t.\t.\t{{}}\tGT\t0/0\t1/1\n"
    Path("v.vcf").write_bytes(template.format("v", "NOTE=é").encode("latin-1"))
    assert read_study("v.vcf").variants.names.tolist() == ["v"]
    Path("v.vcf").write_bytes(template.format("é", ".").encode("latin-1"))
    with pytest.raises(InputError, match=r"v\.vcf, line 2: the text is not valid UTF-8"):
        read_study("v.vcf")


@pytest.mark.parametrize(
    ("names", "expected"), [(["Ann", "Bob", "Cy"], [True, True, False]), (["ann", "Ann", "Bob"], [True, False, False])]
)
def test_case_of_sample_names_is_ignored_unless_it_distinguishes_samples(names, expected):
    Path("list").write_text("ann\nBOB\n")
    assert read_sample_mask("list", Samples.from_names(names), "keep", LoadContext(Runtime())).tolist() == expected


def test_boost_matches_array():
    complete_genotypes = GENOTYPES.clip(0)
    path = write_files({"data.txt.gz": format_lines(map(str, IS_CASE), complete_genotypes, ["0", "1", "2"])})
    assert_scan_matches_array(path, None, complete_genotypes)


def test_bcf_matches_array():
    with (
        pysam.VariantFile(write_files(FILE_SETS["vcf"])) as source,
        pysam.VariantFile("b.bcf", "wb", header=source.header) as target,
    ):
        for record in source:
            target.write(record)
    assert_scan_matches_array("b.bcf", "p")


def test_pgen_matches_array():
    pgenlib = pytest.importorskip("pgenlib")
    with pgenlib.PgenWriter(b"s.pgen", SAMPLE_COUNT, variant_ct=VARIANT_COUNT, nonref_flags=False) as writer:
        writer.append_biallelic_batch(np.where(GENOTYPES < 0, -9, GENOTYPES).T.astype(np.int8, order="C"))
    variant_lines = "".join(f"1\t{index + 1}\tv{index}\tA\tC\n" for index in range(VARIANT_COUNT))
    sample_lines = "".join(f"s{index}\tNA\t{is_case + 1}\n" for index, is_case in enumerate(IS_CASE))
    write_files({"s.pvar": f"#CHROM\tPOS\tID\tREF\tALT\n{variant_lines}", "s.psam": f"#IID\tSEX\tY\n{sample_lines}"})
    assert_scan_matches_array("s")


@pytest.mark.parametrize(
    ("texts_by_path", "message"),
    [
        ({"s.tped": TPED}, "s.tfam does not exist"),
        (FILE_SETS["tped"] | {"s.tped": TPED.replace(" 0 0", " A 0", 1)}, r"line \d: call \d+ is half missing"),
        (FILE_SETS["tped"] | {"s.tped": TPED.replace(" 0 0", " G G", 1)}, r"line \d: call \d+ has a third allele"),
        (FILE_SETS["tped"] | {"s.tped": TPED + "1 v 0 1 A A\n"}, "line 10: found 6 fields; expected 94"),
        (FILE_SETS["ped"] | {"s.map": "\n".join(MAP_LINES[1:])}, "two for each variant of s.map"),
        ({"s.vcf": format_vcf()}, "no phenotypes"),
        ({"s.vcf": format_vcf().replace("GT:DP", "DP")}, "none of its 9 records has GT"),
        ({"s.vcf": format_vcf().replace("1/1", "1/1/1")}, "haploid and diploid"),
        ({"s.vcf": format_vcf().replace("1/1", "2/2")}, "an allele that ALT lacks"),
        ({"s.vcf": format_vcf().replace("\t11\t", "\t1e3\t")}, "line 7: POS must be a number, got '1e3'"),
        ({"s.vcf": format_vcf()[:-30]}, "line 14"),
        ({"s.vcf": "nothing"}, "no #CHROM"),
        ({"s.bcf": "BCF\2\2"}, "not a valid BCF file"),
        ({"data": "0 1 2\n1 3 0\n"}, "line 2: BOOST's format has only 0, 1 and 2, got '3'"),
        ({"data": "0 1 2\n1 0\n"}, "line 2: found 2 fields; expected 3"),
    ],
)
def test_invalid_file_raises_error_with_cause(texts_by_path, message):
    with pytest.raises(InputError, match=message):
        epistasis.pairs(write_files(texts_by_path))


@pytest.mark.parametrize("irregular_index", [None, 3, 40, 99])
def test_vectorized_and_general_parsers_agree(irregular_index):
    """The call at `irregular_index` of each line has a form that only the general parser accepts."""
    dosages = np.random.default_rng(5).integers(-1, 3, size=(100, 100))
    dosages[0] = 1
    dosages[:, 0] = 1

    def format_rows(prefixes, rows, simple_calls, irregular_calls, separator):
        for prefix, row in zip(prefixes, rows, strict=True):
            calls = [simple_calls[dosage] for dosage in row]
            if irregular_index is not None:
                calls[irregular_index] = irregular_calls[row[irregular_index]]
            yield separator.join([prefix, *calls])

    allele_calls = ["C C", "A C", "A A", "0 0"], ["c  c", "a\tc", "a a", "N N"]
    vcf_calls = ["0/0", "0|1", "1/1", "./."], ["0", "1/0:5", "1", "."]
    fam_lines = [f"0 n{index} 0 0 0 1" for index in range(100)]
    map_lines = [f"1 v{index} 0 {index}" for index in range(100)]
    vcf_header = "\t".join([VCF_COLUMNS, *(f"n{index}" for index in range(100))])
    lines_by_path = {
        "a.tped": format_rows(map_lines, dosages, *allele_calls, " "),
        "a.tfam": fam_lines,
        "b.ped": format_rows(fam_lines, dosages.T, *allele_calls, " "),
        "b.map": map_lines,
        "c.vcf": [vcf_header, *format_rows(["1\t1\t.\tC\tA\t.\t.\t.\tGT"] * 100, dosages, *vcf_calls, "\t")],
    }
    for path, lines in lines_by_path.items():
        Path(path).write_text("\n".join(lines))
    for path in ("a.tped", "b.ped", "c.vcf"):
        assert read_study(path).calls.tolist() == pack_codes(DOSAGE_TO_CODE[dosages]).tolist()
