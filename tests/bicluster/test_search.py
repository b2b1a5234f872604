"""Edge weights, blocks and their statistics, compared with the reference model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from genokern import bicluster
from genokern.bicluster.graph import GeneGraph
from genokern.bicluster.max_weights import MAX_WEIGHTS, compute_max_weights
from genokern.bicluster.tasks import GeneTileLimits
from genokern.runtime.memory_budget import MemoryBudget
from genokern.runtime.runtime import Runtime
from tests.bicluster.helpers import create_planted_symbols, to_model_blocks
from tests.reference import bicluster as model


@pytest.mark.parametrize(
    ("gene_count", "condition_count", "ranks"), [(3, 3, 1), (129, 300, 2), (700, 65, 1), (530, 2500, 1)]
)
@pytest.mark.parametrize("limits", [None, GeneTileLimits(256, 256)])
def test_max_weights_equal_the_model(device, monkeypatch, gene_count, condition_count, ranks, limits):
    if limits:
        monkeypatch.setattr(type(MAX_WEIGHTS.get_implementation(device)), "get_task_limits", lambda *_: limits)
    symbols = create_planted_symbols(gene_count, gene_count, condition_count, ranks, density=0.6)
    planes = bicluster.find(symbols, discrete=True, min_width=10**6, device="cpu").symbols.planes
    runtime = Runtime(device=device)
    graph = GeneGraph(planes, 0, runtime.thread_count)
    actual, device_names = compute_max_weights(graph, runtime, MemoryBudget(runtime.memory_bytes, "the test"))
    np.testing.assert_array_equal(actual, np.triu(model.compute_edge_weights(symbols), 1).max(axis=1))
    assert device_names.startswith(device)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    gene_count=st.sampled_from([3, 19, 45, 100, 101, 250, 251, 520]),
    condition_count=st.sampled_from([12, 30, 70]),
    ranks=st.integers(1, 2),
    options=st.fixed_dictionaries(
        {"max_blocks": st.sampled_from([2, 8]), "min_width": st.sampled_from([3, 4, 6])},
        optional={
            "consistency": st.sampled_from([0.6, 0.85, 1]),
            "overlap": st.sampled_from([0, 0.25]),
            "area": st.just(True),
            "bound_width": st.just(True),
            "poisson": st.just(True),
            "query": st.sampled_from([[1], [0, 2]]),
            "genes": st.just([gene for gene in range(520) if gene % 5 != 3]),
        },
    ),
)
def test_blocks_equal_the_model(device, seed, gene_count, condition_count, ranks, options):
    if condition_count == 12:
        # The model has no cache of failed seeds, of which a narrow matrix has many.
        gene_count = min(gene_count, 251)
    symbols = create_planted_symbols(seed, gene_count, condition_count, ranks)
    actual = bicluster.find(symbols, discrete=True, device=device, **options)
    assert to_model_blocks(actual) == model.find_blocks(symbols, **options)


def test_explicit_min_width_of_two_overrides_the_default():
    symbols = create_planted_symbols(1, 60, 80, density=0.05) * (np.arange(80) < 9)
    actual = to_model_blocks(bicluster.find(symbols, discrete=True, min_width=2))
    assert actual == model.find_blocks(symbols, min_width=2) != model.find_blocks(symbols)


def test_block_has_more_than_65535_genes():
    symbols = np.zeros((70_000, 8), np.int8)
    symbols[:66_000, :4] = 1
    (block,) = bicluster.find(symbols, discrete=True, min_width=4, query=0)
    assert block.rows.tolist() == list(range(66_000))
    assert block.columns.tolist() == [0, 1, 2, 3]
    assert block.consistency == 1


def test_planted_blocks_are_found_and_significant(device):
    planted_blocks = bicluster.simulate("matrix.tsv", genes=900, conditions=150, blocks=5, shift=8)
    significant_blocks = [
        (set(block.genes), set(block.conditions))
        for block in bicluster.find("matrix.tsv", device=device)
        if block.p_value < 1e-20 and block.consistency > 0.95
    ]
    assert len(planted_blocks) == 5
    for block in planted_blocks:
        assert ({*block.positive, *block.negative}, set(block.conditions)) in significant_blocks


@pytest.mark.parametrize(
    ("condition_count", "options"), [(25, {"quantile": 0.2}), (90, {}), (60, {"consistency": 0.7})]
)
def test_p_values_are_conservative_on_shuffled_data(condition_count, options):
    random = np.random.default_rng(condition_count)
    matrix = random.gamma(random.uniform(0.3, 9, (300, 1)), size=(300, condition_count))
    shuffled_matrices = (random.permuted(matrix, axis=1) for _ in range(20))
    results = [bicluster.find(values, max_blocks=5, device="cpu", **options) for values in shuffled_matrices]
    assert sum(min(block.p_value for block in blocks) < 0.1 for blocks in results) <= 2


def test_consistency_is_the_fraction_of_matching_cells():
    blocks = bicluster.find(create_planted_symbols(3, 200, 40), discrete=True, consistency=0.6)
    symbols = blocks.symbols.to_array()
    for block in blocks:
        cells = symbols[np.ix_(block.rows, block.columns)] * block.signs[:, None]
        pattern = [pd.Series(column[column != 0]).mode()[0] for column in cells[block.signs > 0].T]
        assert block.consistency == pytest.approx((cells == pattern).mean())
    assert min(block.consistency for block in blocks) < 0.8


@pytest.mark.parametrize("format_name", ["table", "qubic", None])
def test_expand_adds_the_matching_genes(format_name):
    symbols = create_planted_symbols(5, 300, 50)
    frame = pd.DataFrame(symbols, [f"gene {row}" for row in range(300)], [f"c{column}" for column in range(50)])
    known_blocks = bicluster.find(frame[:120], discrete=True, min_width=5, max_blocks=6)
    if format_name:
        known_blocks.write("known", format_name)
    actual = bicluster.expand(frame, "known" if format_name else known_blocks, discrete=True, consistency=0.8)
    expected = []
    for positive_genes, negative_genes, conditions in to_model_blocks(known_blocks):
        is_available = ~np.isin(np.arange(300), positive_genes + negative_genes)
        new_positive_genes, new_negative_genes = model.find_matching_genes(
            symbols, positive_genes[0], conditions, 0.8, is_available
        )
        expected.append((positive_genes + new_positive_genes, negative_genes + new_negative_genes, conditions))
    assert to_model_blocks(actual) == expected
    assert len(actual[0].rows) > len(known_blocks[0].rows)
