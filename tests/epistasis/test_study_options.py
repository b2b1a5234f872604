"""The options that pairs and triples share: filters, sets, covariates, permutations and further outputs."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from genokern import InputError, epistasis
from genokern.cli import run_command
from tests.epistasis.helpers import generate_study
from tests.reference import epistasis as model

VARIANTS_PER_CHROMOSOME = 10
VARIANT_SPACING = 100
parametrize_member_count = pytest.mark.parametrize("member_count", [2, 3])


def scan_all(member_count, *study, **options):
    """Return every pair or triple of `study`."""
    if member_count == 2:
        return epistasis.pairs(*study, p_value=1, **options)
    return epistasis.triples(*study, top=10**5, **options)


def write_tped_study(genotypes, is_case):
    calls = np.array(["C C", "A C", "A A", "0 0"])[genotypes.T]
    with Path("s.tped").open("w") as stream:
        for index, variant_calls in enumerate(calls):
            chromosome_index, offset = divmod(index, VARIANTS_PER_CHROMOSOME)
            print(1 + chromosome_index, f"v{index}", 0, VARIANT_SPACING * (1 + offset), *variant_calls, file=stream)
    Path("s.tfam").write_text("".join(f"f s{index} 0 0 1 {status + 1}\n" for index, status in enumerate(is_case)))
    return "s"


def get_member_tuples(hits):
    return set(map(tuple, hits.members.tolist()))


def convert_to_minor_dosages(genotypes):
    is_major_allele = np.ma.masked_less(genotypes, 0).mean(axis=0) > 1
    return np.where(is_major_allele & (genotypes >= 0), 2 - genotypes, genotypes)


@parametrize_member_count
def test_variant_filters_are_intersected(member_count):
    genotypes, is_case = generate_study(1, 100, 30, missing=0.1)
    Path("excluded").write_text("v3\r\nV4\r\n")
    options = {"maf": 0.2, "geno": 0.12, "exclude": "excluded", "extract": [f"v{index}" for index in range(2, 29)]}
    hits = scan_all(member_count, write_tped_study(genotypes, is_case), chromosomes="chr1,3-9", **options)
    frequencies = np.ma.masked_less(convert_to_minor_dosages(genotypes), 0).mean(axis=0) / 2
    passes_thresholds = (frequencies >= 0.2) & ((genotypes < 0).mean(axis=0) <= 0.12)
    expected_variants = [index for index in (2, *range(5, 10), *range(20, 29)) if passes_thresholds[index]]
    assert get_member_tuples(hits) == set(itertools.combinations(expected_variants, member_count)) != set()
    assert sum(hits.skipped.values()) == 30 - len(expected_variants)


def test_remove_list_applies_within_keep_list():
    genotypes, is_case = generate_study(2, 100, 6)
    Path("keep").write_text("FID,IID\n" + "".join(f"f,s{index}\n" for index in range(70)))
    hits = scan_all(2, write_tped_study(genotypes, is_case), keep="keep", remove=["s0", "s1"])
    np.testing.assert_array_equal(hits.stat, scan_all(2, genotypes[2:70], is_case[2:70]).stat)


@parametrize_member_count
@pytest.mark.parametrize("min_distance", [0, 201])
@pytest.mark.parametrize(
    ("sets", "set_by_all"),
    [([], False), ([range(3, 14)], False), ([range(3, 8)], True), ([range(9), range(6, 20, 2)], False)],
)
def test_sets_and_min_distance_select_combinations(device, member_count, min_distance, sets, set_by_all):
    study = write_tped_study(*generate_study(3, 40, 24, (0.02, 0.3), missing=0.3))
    set_texts = (" ".join(f"v{index}" for index in indices) for indices in sets)
    Path("sets").write_text("".join(f"SET\n{text}\nEND\n\n" for text in set_texts))
    options = {"sets": "sets"} if sets else {}
    hits = scan_all(member_count, study, min_distance=min_distance, set_by_all=set_by_all, device=device, **options)
    first_set = sets[0] if sets else range(24)
    second_set = sets[-1] if sets and not set_by_all else range(24)

    def is_expected(members):
        ordered_pairs = list(itertools.permutations(members, 2))
        has_near_pair = any(
            first // VARIANTS_PER_CHROMOSOME == second // VARIANTS_PER_CHROMOSOME
            and VARIANT_SPACING * abs(first - second) < min_distance
            for first, second in ordered_pairs
        )
        spans_sets = any(first in first_set and second in second_set for first, second in ordered_pairs)
        return spans_sets and not has_near_pair and {*members} <= {*first_set, *second_set}

    all_combinations = get_member_tuples(scan_all(member_count, study, device="cpu"))
    assert get_member_tuples(hits) == set(filter(is_expected, all_combinations))
    # The count of triples includes those that are too close.
    if member_count == 3 and min_distance:
        assert hits.tests > len(hits)
    else:
        assert hits.tests == len(hits)


@parametrize_member_count
@pytest.mark.parametrize(
    ("sample_count", "maf", "has_empty_cells"), [(700, (0.3, 0.5), False), (120, (0.05, 0.2), True)]
)
def test_covariate_refits_match_model(member_count, sample_count, maf, has_empty_cells):
    genotypes, is_case = generate_study(4, sample_count, 5, maf, missing=0.03)
    random = np.random.default_rng(4)
    frame = pd.DataFrame({"IID": [f"s{index}" for index in range(sample_count)]})
    frame["age"] = random.normal(50, 9, sample_count) + 5 * is_case
    frame["site"] = random.choice(["north", "south", "west"], sample_count)
    frame["months"] = 12 * frame.age
    frame.loc[:9, "age"] = np.nan
    frame[::-1].to_csv("c.csv", index=False, sep=";", decimal=",")
    hits = scan_all(member_count, write_tped_study(genotypes, is_case), covariates="c.csv")
    table = hits.to_frame()
    dosages = convert_to_minor_dosages(genotypes)
    covariates = np.column_stack([(frame.age - 50) / 9, frame.site == "north", frame.site == "west"])
    for members, row in zip(hits.members, table.itertuples(), strict=True):
        is_complete = (dosages[:, members] >= 0).all(axis=1) & frame.age.notna()
        statistic, degrees, odds_ratio, standard_error = model.refit_with_covariates(
            dosages[is_complete][:, members].astype(int), covariates[is_complete], is_case[is_complete]
        )
        assert pytest.approx(statistic, abs=1e-3) == row.STAT_ADJ
        assert (degrees, is_complete.sum()) == (row.DF_ADJ, row.N_ADJ)
        # Near a statistic of 0, the p-value has an infinite slope.
        tolerance = 0.021 if statistic < 0.01 else 1e-3
        assert pytest.approx(stats.chi2.sf(statistic, degrees) if degrees else 1, abs=tolerance) == row.P_ADJ
        if not has_empty_cells or (np.isfinite(row.OR) and standard_error < 5):
            assert pytest.approx((odds_ratio, standard_error), rel=1e-3) == (row.OR, row.SE)
    array_hits = scan_all(member_count, genotypes, is_case, covariates=frame, covariate_names=["age", "site"])
    np.testing.assert_allclose(array_hits.to_frame().STAT_ADJ, table.STAT_ADJ, atol=1e-4)


@parametrize_member_count
def test_permutations_give_family_wise_p_values_of_model(device, member_count):
    genotypes, is_case = generate_study(5, 200, 12, (0.4, 0.5))
    is_case[:170] = (genotypes[:170, :member_count] == 1).sum(axis=1) % 2
    hits = scan_all(member_count, genotypes, is_case, permutations=39, seed=7, device=device)

    def compute_scores(phenotype):
        if member_count == 2:
            return -np.log(model.scan_all_pairs(genotypes, phenotype).p)
        return model.scan_all_triples(genotypes, phenotype).ig

    permutations = (np.random.default_rng([7, index]).permutation(is_case) for index in range(39))
    maxima = np.sort([compute_scores(phenotype).max() for phenotype in permutations])
    np.testing.assert_allclose(hits.permuted, maxima, atol=1e-4)
    expected = np.sort([(1 + (maxima >= score).sum()) / 40 for score in compute_scores(is_case)])
    np.testing.assert_allclose(np.sort(hits.to_frame().P_FWER), expected)
    assert expected[0] == 1 / 40
    assert hits.threshold == pytest.approx(np.exp(-maxima[-2]) if member_count == 2 else maxima[-2], rel=1e-3)


@pytest.mark.parametrize(
    ("member_count", "command"), [(2, ["pairs", "--p-value", "1"]), (3, ["triples", "--top", "999"])]
)
def test_command_writes_summary_and_plots(member_count, command):
    study = write_tped_study(*generate_study(6, 150, 14, missing=0.05))
    Path("all").write_text("\n".join(f"v{index}" for index in range(14)))
    outputs = ["-o", "hits", "--summary", "summary", "--plot", "map.png", "--plot-table", "table.svg"]
    assert run_command(["epistasis", *command, study, "--set", "all", *outputs]) == 0
    table = pd.read_csv("hits", sep="\t")
    summary = pd.read_csv("summary", sep="\t").set_index("SNP")
    assert len(summary) == 14
    member_names = table.filter(like="SNP")
    for name, row in summary.iterrows():
        variant_hits = table[(member_names == name).any(axis=1)]
        best_index = variant_hits.P.idxmin() if member_count == 2 else variant_hits.SCORE.idxmax()
        assert len(variant_hits) == row.HITS
        assert {name, *row.filter(like="BEST_SNP")} == set(member_names.loc[best_index])
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in Path("table.svg").read_text()


@parametrize_member_count
def test_table_is_indexed_by_class_and_minor_dosages(member_count):
    genotypes, is_case = generate_study(6, 150, 14, missing=0.05)
    hits = scan_all(member_count, genotypes, is_case)
    coordinates = np.column_stack([is_case, convert_to_minor_dosages(genotypes)[:, hits.members[3]]])
    expected, _ = np.histogramdd(coordinates, [np.arange(3) - 0.5, *[np.arange(4) - 0.5] * member_count])
    np.testing.assert_array_equal(hits.table(3), expected)


def test_scan_without_hits_gives_empty_tables():
    hits = epistasis.pairs(*generate_study(8, 50, 5), p_value=1e-30, permutations=2, covariates=np.arange(50))
    assert (len(hits.to_frame()), len(hits.summary().to_frame()), hits.tests) == (0, 0, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maf": 3}, r"^maf must be from 0 to 0\.5, got 3$"),
        ({"extract": ["rs1"]}, "none of the 1 names"),
        ({"chromosomes": "7"}, "no chromosome 7"),
        ({"set_by_all": True}, "got 0 sets.* exactly 1 with set_by_all"),
        ({"min_distance": 5}, "no variant has a chromosome"),
        ({"covariate_names": ["age"]}, "^covariate_names requires covariates$"),
        ({"covariates": np.ones((3, 2))}, "a row for each"),
        ({"covariates": pd.Series([*range(49), "old"])}, "neither numbers nor a few categories"),
    ],
)
def test_invalid_study_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        epistasis.pairs(*generate_study(9, 50, 5), **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--maf", "3"], "--maf must be from 0 to 0.5, got 3"),
        (["--covar-name", "age"], "--covar-name requires --covar"),
        (["--min-stat", "3", "--p-value", "1"], "give --p-value or --min-stat, not both"),
    ],
)
def test_command_errors_name_flags(arguments, message, capsys):
    assert run_command(["epistasis", "pairs", write_tped_study(*generate_study(9, 50, 5)), *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("function_name", ["pairs", "triples", "convert"])
def test_unknown_keyword_raises_type_error_with_function_name(function_name):
    with pytest.raises(TypeError, match=rf"^{function_name}\(\) got an unexpected keyword argument 'permutation'$"):
        getattr(epistasis, function_name)("study", "other", permutation=3)
