"""Slow reference models of pairs and triples: count each table, and fit logistic models or sum entropies.

Genotypes are dosages as samples x variants, where negative values are missing. A pair's table is [class, row, column].
"""

import itertools

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

# For each of the nine cells, the indicators of its genotype at the first variant and at the second.
MAIN_EFFECTS_DESIGN = np.hstack([np.repeat(np.eye(3), 3, axis=0), np.tile(np.eye(3), (3, 1))])


def scan_all_pairs(genotypes, is_case):
    """Return a DataFrame with a row for each pair of `genotypes` that is a test against `is_case`."""
    indicators = (genotypes[:, :, None] == np.arange(3)).astype(float)
    class_indicators = [indicators[is_case == status] for status in (0, 1)]
    class_counts = [np.tensordot(values, values, (0, 0)) for values in class_indicators]
    first, second = np.triu_indices(genotypes.shape[1], 1)
    tables = np.stack([counts[first, :, second, :] for counts in class_counts], axis=1)
    is_test = count_degrees_of_freedom(tables) > 0
    tables = tables[is_test]
    frame = pd.DataFrame({"first": first[is_test], "second": second[is_test], "n": tables.sum(axis=(1, 2, 3))})
    frame["stat"] = compute_likelihood_ratios(tables)
    frame["df"] = count_degrees_of_freedom(tables)
    frame["p"] = stats.chi2.sf(frame.stat, frame.df)
    return frame


def count_degrees_of_freedom(tables):
    """Return (occupied rows - 1) x (occupied columns - 1) for each of `tables`."""
    row_counts = np.count_nonzero(tables.sum(axis=(1, 3)), axis=1)
    column_counts = np.count_nonzero(tables.sum(axis=(1, 2)), axis=1)
    return np.maximum(row_counts - 1, 0) * np.maximum(column_counts - 1, 0)


def compute_likelihood_ratios(tables):
    """Return G2 for each of `tables`, by logistic regression with bounded Newton steps."""
    design = MAIN_EFFECTS_DESIGN
    controls = tables[:, 0].reshape(-1, 9)
    cases = tables[:, 1].reshape(-1, 9)
    totals = controls + cases
    log_odds = np.zeros(totals.shape)
    for _ in range(70):
        risks = special.expit(log_odds)
        information = np.einsum("tc,ca,cb->tab", totals * risks * (1 - risks), design, design) + 1e-9 * np.eye(6)
        steps = np.linalg.solve(information, ((cases - totals * risks) @ design)[:, :, None])[:, :, 0] @ design.T
        log_odds += steps / np.maximum(np.abs(steps * (totals > 0)).max(axis=1, keepdims=True), 1)
    fitted_terms = special.xlogy(cases, special.expit(log_odds)) + special.xlogy(controls, special.expit(-log_odds))
    saturated_terms = special.xlogy(cases, cases) + special.xlogy(controls, controls) - special.xlogy(totals, totals)
    return 2 * (saturated_terms - fitted_terms).sum(axis=1)


def compute_likelihood_ratio_by_scaling(table):
    """Return G2 of `table` by an independent method, in which no effect diverges.

    A linear program finds the cells that can be positive given the three margins. Proportional fitting fits those.
    """
    unit_tables = np.eye(18).reshape(18, 2, 3, 3)
    margin_matrix = np.hstack([unit_tables.sum(axis=axis).reshape(18, -1) for axis in (2, 3, 1)]).T
    is_occupied = (table > 0).ravel()
    fitted_counts = is_occupied.astype(float)
    for cell in np.flatnonzero(~is_occupied):
        solution = optimize.linprog(-np.eye(18)[cell], A_eq=margin_matrix, b_eq=margin_matrix @ is_occupied)
        fitted_counts[cell] = -solution.fun > 1e-6
    fitted_counts = fitted_counts.reshape(table.shape)
    for _ in range(200_000):
        previous_counts = fitted_counts.copy()
        for axis in range(3):
            fitted_margin = np.maximum(fitted_counts.sum(axis=axis, keepdims=True), 1e-300)
            fitted_counts *= table.sum(axis=axis, keepdims=True) / fitted_margin
        if np.abs(fitted_counts - previous_counts).sum() < 1e-8:
            break
    return 2 * special.kl_div(table, fitted_counts).sum()


def expand_table(table):
    """Return the genotypes of two variants, and the phenotype, that give `table`."""
    is_case, first, second = (np.repeat(indices.ravel(), table.ravel()) for indices in np.indices(table.shape))
    return np.stack([first, second], axis=1), is_case


def scan_all_triples(genotypes, is_case):
    """Return a DataFrame of the scores against `is_case` of each triple of polymorphic variants in `genotypes`."""
    polymorphic_variants = [index for index, calls in enumerate(genotypes.T) if len(set(calls[calls >= 0])) > 1]
    triples = list(itertools.combinations(polymorphic_variants, 3))
    # A missing call becomes the code 3, whose cells are then removed.
    codes = genotypes.T % 4
    tables = np.zeros((len(triples), 2, 4, 4, 4))
    for table, (first, second, third) in zip(tables, triples, strict=True):
        table.flat = np.bincount(64 * is_case + 16 * codes[first] + 4 * codes[second] + codes[third], minlength=128)
    tables = tables[:, :, :3, :3, :3]
    class_axis = 1
    variant_axes = (2, 3, 4)
    table_axes = (class_axis, *variant_axes)
    sample_counts = tables.sum(axis=table_axes)

    def compute_entropy(*axes):
        margins = tables.sum(axis=tuple(set(table_axes) - set(axes)), keepdims=True)
        return special.entr(margins / np.maximum(sample_counts, 1).reshape(-1, 1, 1, 1, 1)).sum(axis=table_axes)

    def compute_information(*axes):
        return compute_entropy(*axes) + compute_entropy(class_axis) - compute_entropy(class_axis, *axes)

    triple_information = compute_information(*variant_axes)
    pair_information = sum(compute_information(*axes) for axes in itertools.combinations(variant_axes, 2))
    single_information = sum(map(compute_information, variant_axes))
    gain = triple_information - pair_information + single_information
    return pd.DataFrame({"mi": triple_information, "ig": gain, "n": sample_counts}, index=triples)


def fit_logistic_model(design, is_case):
    """Return the deviance, the effects and their covariance for the regression of `is_case` on `design`."""
    effects = np.zeros(design.shape[1])
    for _ in range(60):
        risks = special.expit(design @ effects)
        covariance = np.linalg.pinv(design.T * (risks * (1 - risks)) @ design, rcond=1e-13)
        step = covariance @ design.T @ (is_case - risks)
        effects += step / max(np.abs(design @ step).max() / 3, 1)
    return 2 * np.logaddexp(0, (1 - 2 * is_case) * (design @ effects)).sum(), effects, covariance


def refit_with_covariates(minor_dosages, covariates, is_case):
    """Return the statistic, degrees of freedom, odds ratio and standard error of one hit's `minor_dosages`."""
    member_count = minor_dosages.shape[1]
    subsets = [
        list(subset) for size in range(member_count + 1) for subset in itertools.combinations(range(member_count), size)
    ]
    factors = [
        pd.get_dummies(minor_dosages[:, subset] @ 3 ** np.arange(len(subset))).to_numpy(float) for subset in subsets
    ]
    reduced_design = np.hstack([covariates, *factors[:-1]])
    full_design = np.hstack([covariates, *factors])
    statistic = fit_logistic_model(reduced_design, is_case)[0] - fit_logistic_model(full_design, is_case)[0]
    degrees = np.linalg.matrix_rank(full_design) - np.linalg.matrix_rank(reduced_design)
    products = np.stack([minor_dosages[:, subset].prod(axis=1) for subset in subsets], axis=1)
    _, effects, covariance = fit_logistic_model(np.hstack([covariates, products]), is_case)
    return statistic, degrees, np.exp(effects[-1]), np.sqrt(covariance[-1, -1])
