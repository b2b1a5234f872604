"""Which columns of a table become covariates, and how their values are read."""

import numpy as np
import pandas as pd
import pytest

from genokern import InputError
from tests.epistasis.helpers import (
    CODES,
    FAMILIES,
    GENOTYPES,
    IS_CASE,
    NAMES,
    SAMPLE_COUNT,
    SEXES,
    scan_pairs,
    write_bed_study,
    write_table,
)

COMPONENTS = np.random.default_rng(3).normal(size=(3, SAMPLE_COUNT)).round(4)
AMOUNTS = np.random.default_rng(4).integers(500, 5000, SAMPLE_COUNT)
AMOUNTS[:2] = 600, 1234


def assert_covariates(hits, expected_columns):
    columns = ["STAT_ADJ", "DF_ADJ", "N_ADJ"]
    expected = scan_pairs(GENOTYPES, IS_CASE, covariates=np.column_stack(expected_columns)).to_frame()
    pd.testing.assert_frame_equal(hits.to_frame()[columns], expected[columns], atol=1e-5)


def scan_with_table(header, *columns, separator=" ", **options):
    path = write_table("c", header, FAMILIES, NAMES, *columns, separator=separator)
    return scan_pairs(write_bed_study(), covariates=path, **options)


@pytest.mark.parametrize("header", ["FID IID AGE PC1PC2 PC3", "family id AGE PC1PC2 PC3", "FID IID A B C D PC3"])
def test_header_of_other_width_is_error_with_both_counts(header):
    with pytest.raises(InputError, match=f"line 2: found 6 fields, but the header has {len(header.split())}"):
        scan_with_table(header, AMOUNTS, *COMPONENTS, covariate_names=["PC3"])


@pytest.mark.parametrize("levels", [["none", "light", "heavy"], ["NONE", "LOW"], ["1", "2", "3", "4", "4b"]])
def test_every_word_is_a_category(levels):
    indices = np.arange(SAMPLE_COUNT) % len(levels)
    hits = scan_with_table("FID IID X", np.array(levels)[indices])
    assert_covariates(hits, [indices == index for index in range(len(levels))])
    assert hits.input_summary.inferred["covariates"] == f"columns X ({len(levels)} categories) of c"


@pytest.mark.parametrize("trait", [CODES, IS_CASE, np.array(["no", "yes"])[IS_CASE]])
def test_phenotype_is_excluded_from_covariates(trait):
    hits = scan_with_table("FID IID T2D AGE", trait, AMOUNTS)
    assert_covariates(hits, [AMOUNTS])
    assert hits.input_summary.filtered == {"covariate columns": {"T2D is the phenotype": 1}}
    with pytest.raises(InputError, match="T2D is the phenotype"):
        scan_pairs("s", covariates="c", covariate_names=["T2D", "AGE"])


def test_covariate_that_separates_classes_is_error():
    with pytest.raises(InputError, match="GLUCOSE separates the cases from the controls"):
        scan_with_table("FID IID GLUCOSE", AMOUNTS + 10_000 * IS_CASE)


@pytest.mark.parametrize(
    ("header", "names"),
    [("#FID IID AGE PC1 PC2 PC3", ["PC1-PC3"]), ("", ["COVAR2-COVAR4"]), ("FID IID A B-1 B-2 C", ["B-1-C"])],
)
def test_names_may_be_ranges(header, names):
    assert_covariates(scan_with_table(header, AMOUNTS, *COMPONENTS, covariate_names=names), COMPONENTS)


def test_pedigree_and_call_counts_are_not_covariates_but_sex_is():
    sexes = ["0", *SEXES[1:]]
    hits = scan_with_table("#FID IID PAT MAT SEX ALLELE_CT SCORE1_AVG", NAMES, "0", sexes, AMOUNTS, COMPONENTS[0])
    assert_covariates(hits, [[np.nan, *map(float, SEXES[1:])], COMPONENTS[0]])
    assert hits.input_summary.inferred["covariates"] == "columns SEX, SCORE1_AVG of c"
    assert hits.input_summary.filtered["samples from the refits"] == {"lacking a covariate": 1}


@pytest.mark.parametrize("template", ["{:.3f}", "{:g}", "{:e}"])
def test_decimal_commas_are_parsed(template):
    values = [template.format(amount / 100).replace(".", ",") for amount in AMOUNTS]
    assert_covariates(scan_with_table("FID IID X", values, separator=";"), [AMOUNTS])


@pytest.mark.parametrize(
    "values",
    [
        *([f"{amount:,}".replace(",", separator) for amount in AMOUNTS] for separator in ",. '"),
        [f"{amount:,.2f}" for amount in AMOUNTS],
    ],
)
def test_thousands_separator_is_error_with_line_number(values):
    with pytest.raises(InputError, match=r"c, line 3, column X .* thousands separator"):
        scan_with_table("FID IID X", values, separator="\t")


@pytest.mark.parametrize("word", ["#DIV/0!", "unknown", "<500", "inf"])
def test_text_among_measurements_is_error_with_line_number(word):
    with pytest.raises(InputError, match="c, line 3, column X contains"):
        scan_with_table("FID IID X", [AMOUNTS[0], word, *AMOUNTS[2:]])


def test_measurements_with_units_are_not_categories():
    with pytest.raises(InputError, match=r"line \d, column AGE contains '\d y'"):
        scan_with_table("FID IID AGE", [f"{index % 40} y" for index in range(SAMPLE_COUNT)], separator="\t")


@pytest.mark.parametrize("word", ["NA", "", ".", "-9", "?", "None", "missing"])
def test_missing_value_marker_gives_nan(word):
    assert_covariates(scan_with_table("FID IID X", [word, *AMOUNTS[1:]], separator=","), [[np.nan, *AMOUNTS[1:]]])


def test_columns_with_equal_names_are_all_used_but_cannot_be_requested():
    assert_covariates(scan_with_table("FID IID PC PC PC", *COMPONENTS), COMPONENTS)
    with pytest.raises(InputError, match="3 columns named 'PC'"):
        scan_pairs("s", covariates="c", covariate_names=["PC"])
