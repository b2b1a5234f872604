"""Genotypes, phenotypes and covariates from NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest

from genokern import InputError
from tests.epistasis.helpers import (
    FAMILIES,
    GENOTYPES,
    IS_CASE,
    NAMES,
    SAMPLE_COUNT,
    assert_statistics,
    scan_pairs,
    write_bed_study,
)

SAMPLE_ORDER = np.random.default_rng(1).permutation(SAMPLE_COUNT)
AGES = np.random.default_rng(2).normal(50, 9, SAMPLE_COUNT)


def assert_refits(hits, covariates=AGES):
    """Assert that the refits of `hits` are those with the array `covariates`."""
    expected = scan_pairs(GENOTYPES, IS_CASE, covariates=covariates).to_frame()
    np.testing.assert_allclose(hits.to_frame().STAT_ADJ, expected.STAT_ADJ, atol=1e-5)


@pytest.mark.parametrize("labels", [NAMES, range(SAMPLE_COUNT), range(1000, 1120), [FAMILIES, ["1"] * SAMPLE_COUNT]])
def test_series_is_aligned_with_frame_by_label(labels):
    phenotype = pd.Series(IS_CASE, labels).iloc[SAMPLE_ORDER]
    hits = scan_pairs(pd.DataFrame(GENOTYPES, labels), phenotype, covariates=pd.Series(AGES, labels)[::-1])
    assert_statistics(hits)
    assert_refits(hits)
    assert_statistics(scan_pairs(pd.DataFrame(GENOTYPES, labels).iloc[SAMPLE_ORDER], pd.Series(IS_CASE, labels)))


def test_series_and_frame_are_aligned_with_files_by_name():
    covariates = pd.DataFrame({"FID": FAMILIES, "IID": NAMES, "age": AGES}).iloc[SAMPLE_ORDER].reset_index(drop=True)
    hits = scan_pairs(
        write_bed_study(phenotypes="-9"), pd.Series(IS_CASE, NAMES).iloc[SAMPLE_ORDER], covariates=covariates
    )
    assert_statistics(hits)
    assert_refits(hits)


def test_covariates_are_aligned_with_labeled_phenotype():
    assert_refits(
        scan_pairs(GENOTYPES, pd.Series(IS_CASE, NAMES), covariates=pd.Series(AGES, NAMES).iloc[SAMPLE_ORDER])
    )


def test_rows_without_sample_labels_are_matched_by_position():
    assert_statistics(scan_pairs(pd.DataFrame(GENOTYPES, NAMES), pd.Series(IS_CASE)))
    assert_statistics(scan_pairs(pd.DataFrame(GENOTYPES), pd.Series(IS_CASE, NAMES)))
    assert_statistics(scan_pairs(write_bed_study(names=SAMPLE_ORDER + 1), pd.Series(IS_CASE)))
    assert_statistics(scan_pairs(pd.DataFrame(GENOTYPES, ["x"] * 120), pd.Series(IS_CASE, ["x"] * 120)))


def test_samples_absent_from_series_are_unknown():
    hits = scan_pairs(pd.DataFrame(GENOTYPES, NAMES), pd.Series([*IS_CASE[10:], 1], [*NAMES[10:], "other"]))
    assert_statistics(hits, GENOTYPES[10:], IS_CASE[10:])
    assert hits.input_summary.filtered == {
        "phenotype rows": {"matching no sample": 1},
        "samples": {"with no phenotype": 10},
    }


@pytest.mark.parametrize(
    ("frame_labels", "series_labels", "message"),
    [
        (NAMES, FAMILIES, "no label of the phenotype table names a sample"),
        (NAMES, ["i1", *NAMES[1:]], "i1 is repeated"),
        (range(1, 121), range(120), "they may be row numbers"),
    ],
)
def test_ambiguous_labels_are_rejected(frame_labels, series_labels, message):
    with pytest.raises(InputError, match=message):
        scan_pairs(pd.DataFrame(GENOTYPES, frame_labels), pd.Series(IS_CASE, series_labels))


def test_masked_and_nullable_calls_are_missing():
    mask = np.random.default_rng(3).random(GENOTYPES.shape) < 0.2
    expected = np.where(mask, -1, GENOTYPES)
    assert_statistics(scan_pairs(np.ma.array(np.where(mask, 99, GENOTYPES), mask=mask), IS_CASE), expected)
    assert_statistics(scan_pairs(np.ma.array(GENOTYPES, mask=mask), IS_CASE), expected)
    assert_statistics(scan_pairs(pd.DataFrame(GENOTYPES, dtype="Int8").mask(mask), IS_CASE), expected)


def test_masked_and_nullable_phenotypes_and_covariates_are_missing():
    mask = np.arange(SAMPLE_COUNT) < 10
    nullable_phenotypes = (pd.Series(IS_CASE, dtype=dtype).mask(mask) for dtype in ("Int8", "boolean", "category"))
    for phenotype in (np.ma.array(IS_CASE, mask=mask), *nullable_phenotypes):
        assert_statistics(scan_pairs(GENOTYPES, phenotype), GENOTYPES[10:], IS_CASE[10:])
    hits = scan_pairs(GENOTYPES, IS_CASE, covariates=np.ma.array(AGES, mask=mask))
    assert_refits(hits, np.where(mask, np.nan, AGES))


def test_categorical_numbers_are_categories():
    batches = np.arange(SAMPLE_COUNT) % 3
    assert_refits(scan_pairs(GENOTYPES, IS_CASE, covariates=pd.Series(batches, dtype="category")), np.eye(3)[batches])


def test_boolean_mask_as_name_list_is_rejected():
    with pytest.raises(InputError, match="got booleans"):
        scan_pairs(GENOTYPES, IS_CASE, remove=SAMPLE_ORDER < 5)
