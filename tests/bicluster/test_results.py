"""What results contain, how they are copied, and how their names are written and read back."""

import copy
import io
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from genokern import InputError, bicluster
from genokern.cli import run_command
from tests.bicluster.helpers import create_planted_symbols, to_model_blocks
from tests.formats.matrices.helpers import create_frame, create_planted_frame
from tests.reference import bicluster as model

SPECIAL_NAMES = ["=SUM(A1:A9)+1", "+1", "-x", "@home", 'say "hi"', '"quoted"', "a\tb", "c\nd", "two words", "$\\x$"]


def write_to_bytes(result, *arguments):
    stream = io.BytesIO()
    result.write(stream, *arguments)
    return stream.getvalue()


def get_plotted_scores(result):
    return result.plot().axes[0].images[0].get_array().filled(np.nan)


def create_narrow_symbols():
    """Return symbols of which QUBIC's rules shrink several blocks to one condition."""
    return np.random.default_rng(1).choice([-1, 0, 1], (120, 9), p=[0.2, 0.6, 0.2]).astype(np.int8)


@pytest.mark.parametrize("overlap", [1, 0.3])
def test_blocks_of_one_condition_are_only_in_qubic_format(overlap):
    symbols = create_narrow_symbols()
    options = {"max_blocks": 8, "overlap": overlap, "consistency": 0.9}
    blocks = bicluster.find(symbols, discrete=True, **options)
    qubic_blocks = model.find_blocks(symbols, min_conditions=1, **options)
    single_condition_count = sum(len(block.conditions) == 1 for block in qubic_blocks)
    assert single_condition_count > 0
    assert to_model_blocks(blocks) == model.find_blocks(symbols, **options)
    assert blocks.to_frame().conditions.min() >= 2
    assert to_model_blocks(blocks.to_qubic()) == qubic_blocks
    assert write_to_bytes(blocks, "qubic").count(b"Conds [1]") == single_condition_count
    assert list(blocks.input_summary.filtered["blocks"].values()) == [single_condition_count]


def test_command_writes_the_table_network_and_plot_of_the_result():
    names = [f"<g&{row}> $\\x$" for row in range(80)]
    pd.DataFrame(create_planted_symbols(7, 80, 30), names).to_csv("table.csv")
    outputs = ["-o", "blocks.tsv", "--network", "network.graphml", "--plot", "plot.png"]
    assert run_command(["bicluster", "table.csv", "-d", "-k", "4", *outputs]) == 0
    blocks = bicluster.find("table.csv", discrete=True, min_width=4)
    table = pd.read_csv("blocks.tsv", sep="\t")
    pd.testing.assert_frame_equal(table, blocks.to_frame(), check_dtype=False, rtol=1e-3)
    assert table.query("block == 1 and kind == 'gene'").name.tolist() == blocks[1].genes
    name_elements = ElementTree.parse("network.graphml").iterfind(".//{*}data[@key='name']")
    assert [element.text for element in name_elements] == blocks.network().genes
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_network_has_the_maximum_weight_edges_per_gene():
    symbols = create_planted_symbols(7, 80, 30)
    network = bicluster.find(symbols, discrete=True, min_width=4).network(neighbours=3)
    node_genes = list(map(int, network.genes))
    weights = model.compute_edge_weights(symbols)[np.ix_(node_genes, node_genes)]
    np.fill_diagonal(weights, 0)
    expected = {
        (min(node, neighbor), max(node, neighbor), node_weights[neighbor])
        for node, node_weights in enumerate(weights)
        for neighbor in np.argsort(-node_weights, kind="stable")[:3]
        if node_weights[neighbor] >= 4
    }
    assert list(map(tuple, network.edges)) == sorted(expected)
    expected_rows = [[network.genes[source], network.genes[target], weight] for source, target, weight in network.edges]
    assert network.to_frame().to_numpy().tolist() == expected_rows


def test_command_reports_its_summary(capsys):
    frame = create_planted_frame().assign(Length=900).rename({"g1": "g0"})
    frame.iloc[20, 5] = np.nan
    frame.to_csv("table.csv")
    Path("genes.txt").write_text("\n".join([*frame.index[:50], "absent"]))
    assert run_command(["bicluster", "table.csv", "--genes", "genes.txt", "-k", "4", "-o", "blocks.tsv"]) == 0
    messages = capsys.readouterr().err
    assert "60 genes x 40 conditions" in messages
    assert "header: line 1; names: column 1 ('gene'); values: columns 's1' to 's40'" in messages
    assert "duplicate gene names: 1, such as 'g0'" in messages
    for clause in ("columns (annotation: 1)", "missing or infinite: 1", "not listed: 10", "not in the matrix: 1"):
        assert clause in messages


@pytest.mark.parametrize("copy_result", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
def test_copied_results_are_equal_and_give_the_same_outputs(copy_result):
    estimator = bicluster.Qubic(max_blocks=3).fit(create_planted_frame())
    blocks = estimator.blocks_
    actual = copy_result(blocks)
    assert actual == blocks != bicluster.find(create_planted_frame(61), max_blocks=3)
    for format_name in ("table", "qubic"):
        assert write_to_bytes(actual, format_name) == write_to_bytes(blocks, format_name)
    pd.testing.assert_frame_equal(actual.to_frame(), blocks.to_frame())
    assert copy_result(actual.network()) == blocks.network()
    np.testing.assert_array_equal(get_plotted_scores(actual), get_plotted_scores(blocks))
    assert copy_result(blocks[0]) == blocks[0] != blocks[1]
    np.testing.assert_array_equal(get_plotted_scores(copy_result(actual[0])), get_plotted_scores(blocks[0]))
    assert write_to_bytes(copy_result(blocks.symbols)) == write_to_bytes(blocks.symbols)
    assert copy_result(estimator).blocks_ == blocks


def test_pickles_do_not_contain_the_input():
    frame = create_planted_frame(500, 1000)
    blocks = bicluster.find(frame, min_width=4, max_blocks=2, checkpoint="checkpoint")
    assert len(pickle.dumps(blocks)) < 4 * frame.size / 8
    assert len(pickle.dumps(blocks[0])) < 20_000
    assert b"Runtime" not in pickle.dumps(blocks)


def test_result_returns_from_a_process_pool():
    frame = create_planted_frame()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(bicluster.find, frame, device="cpu").result() == bicluster.find(frame, device="cpu")


@pytest.fixture
def special_frame():
    """Return a matrix with one block of all `SPECIAL_NAMES`, as genes and as conditions."""
    values = np.zeros((14, 13), np.int8)
    values[:12, :10] = 1
    values[11] *= -1
    return pd.DataFrame(values, [*SPECIAL_NAMES, *"wxyz"], [*SPECIAL_NAMES, *"xyz"])


def test_names_are_escaped_in_all_outputs(special_frame):
    blocks = bicluster.find(special_frame, discrete=True, max_blocks=1)
    assert blocks.to_frame().name[:10].tolist() == SPECIAL_NAMES
    expected = [
        "'=SUM(A1:A9)+1",
        "'+1",
        "'-x",
        "'@home",
        'say "hi"',
        '"quoted"',
        r"a\tb",
        r"c\nd",
        "two words",
        "$\\x$",
    ]
    table = pd.read_csv(io.BytesIO(write_to_bytes(blocks)), sep="\t")
    assert table.name.tolist() == [*expected, "w", "x", *expected]
    symbols = pd.read_csv(io.BytesIO(write_to_bytes(blocks.symbols)), sep="\t", index_col=0)
    assert symbols.index[:10].tolist() == symbols.columns[:10].tolist() == expected
    assert not any(
        line.lstrip().startswith(tuple("=+-@")) for line in write_to_bytes(blocks, "qubic").decode().split("\n")
    )
    network = ElementTree.fromstring(write_to_bytes(blocks.network()))
    assert [element.text for element in network.iterfind(".//{*}data[@key='name']")][:10] == SPECIAL_NAMES
    blocks.plot().savefig("plot.svg")
    assert ElementTree.parse("plot.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("format_name", ["table", "qubic"])
def test_outputs_are_read_back(special_frame, format_name):
    blocks = bicluster.find(special_frame, discrete=True, max_blocks=1)
    blocks.write("known", format_name)
    blocks.symbols.write("symbols")
    for matrix in (special_frame, "symbols"):
        expanded = bicluster.expand(matrix, "known", discrete=True)
        assert to_model_blocks(expanded) == to_model_blocks(blocks)
        assert expanded.input_summary.filtered == {}


@pytest.mark.parametrize(
    "options", [{"sep": ";", "decimal": ","}, {"sep": " ", "index_label": False, "quoting": 2}, {"index": False}]
)
def test_table_saved_in_another_dialect_is_read(options):
    frame = create_planted_frame()
    blocks = bicluster.find(frame, max_blocks=2)
    Path("known").write_text("Known blocks\n\n" + blocks.to_frame().to_csv(**options))
    assert bicluster.expand(frame, "known") == bicluster.expand(frame, blocks)


def test_known_gene_with_both_signs_is_rejected():
    Path("known").write_text("block,kind,name,sign\n0,gene,g0,1\n0,gene,g0,-1\n0,condition,s1,1\n")
    with pytest.raises(InputError, match="'g0' has both signs in block 0"):
        bicluster.expand(create_frame(), "known")
