"""Phenotype files, sample lists, .fam and .psam files as PLINK, R, pandas and spreadsheets write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from genokern import InputError, epistasis
from genokern.cli import run_command
from tests.epistasis.helpers import (
    CODES,
    FAMILIES,
    GENOTYPES,
    IS_CASE,
    NAMES,
    SAMPLE_COUNT,
    SEXES,
    assert_statistics,
    scan_pairs,
    write_bed_study,
    write_table,
    write_vcf,
)

ROW_NUMBERS = [str(number) for number in range(1, SAMPLE_COUNT + 1)]
JOINED_IDS = [f"{family}_{name}" for family, name in zip(FAMILIES, NAMES, strict=True)]
LAYOUTS = {
    "psam": ("#IID SEX T2D", NAMES, SEXES, CODES),
    "full psam": ("#FID IID SID PAT MAT SEX T2D", FAMILIES, NAMES, "0", "0", "0", SEXES, CODES),
    "fam": ("", FAMILIES, NAMES, "0", "0", SEXES, CODES),
    "pedigree": ("FID IID PID MID Sex Y", FAMILIES, NAMES, "0", "0", SEXES, CODES),
    "sscore": ("#IID ALLELE_CT NAMED_ALLELE_DOSAGE_SUM T2D", NAMES, "2", SEXES, CODES),
    "other titles": ("sample sex status", NAMES, SEXES, CODES),
    "Oxford": ("ID_1 ID_2 missing sex Y", FAMILIES, NAMES, "0", SEXES, CODES),
    "row numbers from R": ("FID IID Y", ROW_NUMBERS, FAMILIES, NAMES, CODES),
    "row names from R": ("SEX Y", NAMES, SEXES, CODES),
    "default titles from R": ("V1 V2 V3", ROW_NUMBERS, FAMILIES, NAMES, CODES),
    "names and two values": ("", NAMES, CODES, SEXES),
    "joined IDs": ("", JOINED_IDS, CODES),
}


def edit_line(path, line_number, line):
    lines = Path(path).read_text().splitlines()
    lines[line_number - 1 : line_number] = [line]
    Path(path).write_text("\n".join(lines))


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";", "|"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_phenotype_is_first_unreserved_column(layout, separator):
    path = write_table("p.txt", *LAYOUTS[layout], separator=separator)
    hits = scan_pairs(write_bed_study(phenotypes="-9"), path)
    assert_statistics(hits)
    assert hits.input_summary.filtered == {}


def test_reserved_column_is_tested_only_on_request():
    path = write_table("p.psam", "#IID SEX", NAMES, CODES)
    with pytest.raises(InputError, match="no phenotype column, only IID, SEX"):
        scan_pairs(write_vcf(), path)
    assert_statistics(scan_pairs("s.vcf", path, phenotype_name="sex"))


@pytest.mark.parametrize(
    ("study_names", "columns"),
    [
        (JOINED_IDS, (FAMILIES, NAMES)),
        (NAMES, (["0", *FAMILIES[1:]], NAMES)),
        (NAMES, ([NAMES[index // 2 * 2] for index in range(SAMPLE_COUNT)], NAMES)),
    ],
    ids=["FID_IID", "one family is 0", "families named after probands"],
)
@pytest.mark.parametrize("header", ["FID IID Y", ""])
def test_families_match_vcf_samples(study_names, columns, header):
    assert_statistics(scan_pairs(write_vcf(names=study_names), write_table("p", header, *columns, CODES)))


def test_numeric_names_are_not_confused_with_values():
    study = write_bed_study(ROW_NUMBERS, ROW_NUMBERS, "-9")
    assert_statistics(scan_pairs(study, write_table("p", "", ROW_NUMBERS, CODES, SEXES)))
    assert_statistics(scan_pairs(study, write_table("p", "", ROW_NUMBERS, ROW_NUMBERS, CODES)))
    with pytest.raises(InputError, match="columns 1 and 2 could each contain the sample names"):
        scan_pairs(study, write_table("p", "", ROW_NUMBERS[::-1], ROW_NUMBERS, CODES))


def test_title_of_id_column_distinguishes_it_from_row_numbers():
    pd.DataFrame({"id": ROW_NUMBERS, "Y": CODES}).to_csv("p")
    assert_statistics(scan_pairs(write_vcf(names=ROW_NUMBERS), "p"))


def test_header_is_found_above_many_samples_of_other_studies():
    names = [f"other{index}" for index in range(240)] + NAMES
    path = write_table("p", "animal weight Y", names, range(360), CODES * 3)
    hits = scan_pairs(write_bed_study(phenotypes="-9"), path, phenotype_name="Y")
    assert_statistics(hits)
    assert hits.input_summary.filtered == {"phenotype rows": {"matching no sample": 240}}


def test_source_ids_distinguish_samples_of_one_individual():
    write_bed_study()
    columns = [NAMES[index // 2] for index in range(SAMPLE_COUNT)], SEXES
    write_table("s.fam", "#IID SID", *columns)
    assert_statistics(scan_pairs("s", write_table("p", "#IID SID Y", *columns, CODES)))


def test_spaces_and_tabs_may_be_mixed():
    write_table(
        "p", "", [f"{family} {name}" for family, name in zip(FAMILIES, NAMES, strict=True)], CODES, separator="\t"
    )
    assert_statistics(scan_pairs(write_bed_study(phenotypes="-9"), "p"))


@pytest.mark.parametrize("header", ["FID IID Y SEX", ""])
@pytest.mark.parametrize(
    ("separator", "line"),
    [(" ", "f8 i8  1"), ("\t", "f8\ti8\t1"), (",", "f8,i8,2,0,1"), (" ", "i8 2 1"), (" ", "f8 i8 x 2 1")],
)
def test_ragged_row_is_error_with_line_number(header, separator, line):
    edit_line(write_table("p", header, FAMILIES, NAMES, CODES, SEXES, separator=separator), 10, line)
    with pytest.raises(InputError, match=r"p, line 10: found [35] fields, but .* 4"):
        scan_pairs(write_bed_study(), "p")


def test_empty_cells_between_tabs_are_missing():
    path = write_table("p", "FID IID Y SEX", FAMILIES, NAMES, [""] * 30 + CODES[30:], SEXES, separator="\t")
    hits = scan_pairs(write_bed_study(), path)
    assert_statistics(hits, GENOTYPES[30:], IS_CASE[30:])
    assert hits.input_summary.filtered == {"samples": {"with no phenotype": 30}}


@pytest.mark.parametrize("header", ["FID IID SEX Y", "family id sex y"])
def test_title_unit_and_summary_rows_are_not_samples(header):
    lines = Path(write_table("p", header, FAMILIES, NAMES, SEXES, CODES, separator=",")).read_text().splitlines()
    Path("p").write_text("\n".join(["Cohort,,,", lines[0], ",,1=male,2=case", *lines[1:], "Total,,180,180", "n = 120"]))
    hits = scan_pairs(write_bed_study(), "p")
    assert_statistics(hits)
    assert hits.input_summary.filtered == {"phenotype rows": {"matching no sample": 3}}


def test_second_header_with_other_order_is_error():
    edit_line(write_table("p", "FID IID Y SEX", FAMILIES, NAMES, CODES, SEXES), 50, "FID IID SEX Y")
    with pytest.raises(InputError, match="line 50: a second, different header"):
        scan_pairs(write_bed_study(), "p")


@pytest.mark.parametrize(
    "codes", [("control", "case"), ("FALSE", "TRUE"), ("No", "Yes"), ("0.0", "1.0"), ("1,0", "2,0")]
)
def test_classes_may_be_words_or_numbers(codes):
    path = write_table("p", "FID IID Y", FAMILIES, NAMES, np.array(codes)[IS_CASE], separator=";")
    hits = scan_pairs(write_bed_study(phenotypes="-9"), path)
    assert_statistics(hits)
    assert hits.input_summary.inferred["phenotype"].startswith("column Y of p, with 60 cases")
    assert hits.table(0)[1].sum(axis=1).tolist() == scan_pairs(GENOTYPES, IS_CASE).table(0)[1].sum(axis=1).tolist()
    epistasis.convert("s", "converted", path)
    assert pd.read_csv("converted.fam", sep=" ", header=None, dtype=str)[5].tolist() == CODES


@pytest.mark.parametrize("is_in_fam", [False, True])
def test_ambiguous_codes_need_explicit_coding(is_in_fam, capsys):
    values = [2, 2, 2, *IS_CASE[3:]]
    arguments = [write_bed_study(phenotypes=values)]
    arguments += [] if is_in_fam else ["--pheno", write_table("p", "", FAMILIES, NAMES, values)]
    assert run_command(["epistasis", "pairs", *arguments]) == 1
    expected = f"0 for {values.count(0)} samples, 1 for {values.count(1)} and 2 for 3"
    assert expected in capsys.readouterr().err
    assert run_command(["epistasis", "convert", *arguments, "--pheno-coding", "0/1", "-o", "c"]) == 0
    for hits in (scan_pairs("c"), scan_pairs("s", None if is_in_fam else "p", phenotype_coding="0/1")):
        assert_statistics(hits, GENOTYPES[3:], IS_CASE[3:])


def test_zero_is_unknown_in_fam_file_with_many_unknown_samples():
    assert_statistics(scan_pairs(write_bed_study(phenotypes=["0"] * 60 + CODES[60:])), GENOTYPES[60:], IS_CASE[60:])


def test_explicit_coding_may_be_any_words():
    path = write_table("p", "IID Y", NAMES, np.array(["healthy", "T2D"])[IS_CASE])
    with pytest.raises(InputError, match="coding"):
        scan_pairs(write_bed_study(), path)
    assert_statistics(scan_pairs("s", path, phenotype_coding="healthy/t2d"))


@pytest.mark.parametrize(("value", "message"), [("case", "beside numbers"), ("3", "quantitative")])
def test_invalid_phenotype_is_error_with_line_number(value, message):
    with pytest.raises(InputError, match=f"p, line 3, column Y .*{message}"):
        scan_pairs(write_bed_study(), write_table("p", "IID Y", NAMES, [CODES[0], value, *CODES[2:]]))


def test_conversion_writes_measurements_as_plain_numbers():
    values = ["NA", *(f"{index},5" for index in range(1, SAMPLE_COUNT))]
    summary = epistasis.convert(write_bed_study(), "c", write_table("p", "IID BMI", NAMES, values, separator=";"))
    assert pd.read_csv("c.fam", sep=" ", header=None)[5].tolist() == [-9, *np.arange(1.5, SAMPLE_COUNT)]
    assert summary.inferred["phenotype"] == "column BMI of p, quantitative, unknown for 1 samples"


@pytest.mark.parametrize(
    ("text", "removed_count", "unmatched_count"),
    [
        ("", 0, 0),
        ("#FID\tIID\n", 0, 0),
        ("f900 i900\n", 0, 1),
        ("f0 i0\nf9 i1\n", 1, 1),
        ("i0\nf1 i1\n", 2, 0),
        ("sample\ni0\ni1\n", 2, 0),
        ("i0 related\ni1 duplicate\n", 2, 0),
        ("f0 i0 0 0 1 1\nf1 i1 0 0 2 2\n", 2, 0),
        ('"x"\n"1" "i0"\n"2" "i1"\n', 2, 0),
        ("#IID\tSEX\nI0\t1\n#i5\t2\n", 1, 0),
    ],
)
def test_remove_list_filters_listed_samples_and_counts_unmatched_rows(text, removed_count, unmatched_count):
    Path("list").write_text(text)
    hits = scan_pairs(write_bed_study(), remove="list")
    assert_statistics(hits, GENOTYPES[removed_count:], IS_CASE[removed_count:])
    filtered = hits.input_summary.filtered
    assert filtered.get("samples", {}).get("in the remove list", 0) == removed_count
    assert filtered.get("rows of the remove list", {}).get("matching no sample", 0) == unmatched_count


@pytest.mark.parametrize(
    ("families", "names", "line"),
    [
        ([f"f{index // 3}" for index in range(SAMPLE_COUNT)], list("123") * 40, "f900 1"),
        (["i0"] * 120, NAMES, "i0 i900"),
    ],
    ids=["names repeat in families", "family named after proband"],
)
def test_absent_sample_removes_no_other(families, names, line):
    Path("list").write_text(line)
    assert_statistics(scan_pairs(write_bed_study(families, names), remove="list"))


def test_keep_list_without_samples_is_error():
    Path("list").write_text("f900 i900\n")
    with pytest.raises(InputError, match="list names no sample"):
        scan_pairs(write_bed_study(), keep="list")


@pytest.mark.parametrize(
    "columns",
    [
        ("V1 V2 V3 V4 V5 V6", FAMILIES, NAMES, "0", "0", SEXES, CODES),
        ("0 1 2 3 4 5", FAMILIES, NAMES, "0", "0", SEXES, CODES),
        ("V1 V2 V3 V4 V5 V6", ROW_NUMBERS, FAMILIES, NAMES, "0", "0", SEXES, CODES),
        ("FID IID DAD MUM GENDER AFF", FAMILIES, NAMES, "0", "0", SEXES, CODES),
        ("#FID IID SEX Y", FAMILIES, NAMES, SEXES, CODES),
    ],
)
def test_fam_file_may_have_a_header(columns):
    write_bed_study()
    write_table("s.fam", *columns)
    assert_statistics(scan_pairs("s"))


def test_fam_file_with_row_numbers_and_no_header_is_error():
    write_bed_study()
    write_table("s.fam", "", ROW_NUMBERS, FAMILIES, NAMES, "0", "0", SEXES, CODES)
    with pytest.raises(InputError, match="row numbers"):
        scan_pairs("s")


@pytest.mark.parametrize("path", ["s.fam", "s.bim"])
def test_invalid_utf8_is_error_with_line_number(path):
    write_bed_study()
    Path(path).write_bytes(Path(path).read_bytes().replace(b"1 ", b"1\xe9 ", 1))
    with pytest.raises(InputError, match=rf"{path}, line 1: the text is not valid UTF-8"):
        scan_pairs("s")
