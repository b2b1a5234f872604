"""The options of the functions, the estimator and the command."""

import dataclasses
import typing
from pathlib import Path

import numpy as np
import pytest

from genokern import InputError, RunOptions, bicluster
from genokern.bicluster.options import BiclusterOptions, FindKeywords
from genokern.cli import run_command
from tests.formats.matrices.helpers import create_frame, create_planted_frame


def test_typed_keywords_equal_the_declared_options():
    assert typing.get_type_hints(FindKeywords) == (
        typing.get_type_hints(BiclusterOptions) | typing.get_type_hints(RunOptions)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantile": 6}, "^quantile must be above 0 and at most 0.5, got 6"),
        ({"consistency": 0.5}, "^consistency must be above 0.5"),
        ({"min_width": 1}, "^min_width must be at least 2, got 1"),
        ({"query": "absent"}, "no gene absent"),
        ({"query": []}, "at least one gene"),
        ({"query": "g0", "genes": ["g1", "g2"]}, "not among the listed genes"),
        ({"genes": ["absent"]}, "none of the listed"),
        ({"discrete": True}, "omit discrete"),
        ({"memory": "10M"}, "raise memory"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        bicluster.find(create_frame(), **options)


def test_unknown_keyword_names_the_function():
    with pytest.raises(TypeError, match=r"find\(\) got an unexpected keyword argument 'rank'"):
        bicluster.find(create_frame(), rank=2)
    with pytest.raises(TypeError, match=r"expand\(\) got an unexpected keyword argument 'overlap'"):
        bicluster.expand(create_frame(), "known", overlap=0.5)


def test_query_is_read_from_a_path():
    Path("query.txt").write_text("G3\r\n")
    frame = create_planted_frame()
    assert bicluster.find(frame, query=Path("query.txt")) == bicluster.find(frame, query="g3")


def test_qubic_flags_set_their_options(monkeypatch):
    create_planted_frame().to_csv("table.csv")
    result = bicluster.find("table.csv")
    keywords = {}
    monkeypatch.setattr(bicluster, "find", lambda matrix, **arguments: keywords.update(arguments) or result)
    flags = ["-q", "0.2", "-r", "3", "-s", "-c", "0.8", "-f", "0.5", "-k", "4", "--max-blocks", "7", "-S", "-C", "-P"]
    assert run_command(["bicluster", "table.csv", *flags]) == 0
    assert {field.name: keywords[field.name] for field in dataclasses.fields(BiclusterOptions)} == {
        "quantile": 0.2,
        "ranks": 3,
        "discrete": True,
        "consistency": 0.8,
        "overlap": 0.5,
        "min_width": 4,
        "max_blocks": 7,
        "area": True,
        "bound_width": True,
        "poisson": True,
    }


def test_help_shows_descriptions_and_defaults(capsys):
    assert run_command(["bicluster", "--help"]) == 0
    words = capsys.readouterr().out.split()
    assert {"mirror", "0.06]", "0.95]", "100]", "-d", "-s"} <= set(words)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-k", "1"], "--min-width must be at least 2, got 1"),
        (["--expand", "known", "--query", "g0"], "--query selects seeds"),
    ],
)
def test_command_names_the_invalid_flag(capsys, flags, message):
    assert run_command(["bicluster", "table", *flags]) == 1
    assert message in capsys.readouterr().err


def test_command_ignores_search_options_when_expanding():
    create_planted_frame().to_csv("table.csv")
    bicluster.find("table.csv", max_blocks=2).write("known")
    assert run_command(["bicluster", "table.csv", "-b", "known", "-c", "0.7", "--max-blocks", "1", "-o", "actual"]) == 0
    bicluster.expand("table.csv", "known", consistency=0.7).write("expected")
    assert Path("actual").read_text() == Path("expected").read_text()


def test_estimator_follows_scikit_learn_conventions():
    from sklearn.base import clone
    from sklearn.metrics import consensus_score
    from sklearn.pipeline import make_pipeline

    matrix = np.random.default_rng(1).normal(size=(200, 100))
    matrix[20:50, 10:15] += 9
    estimator = clone(bicluster.Qubic().set_params(max_blocks=1, consistency=1))
    make_pipeline(estimator).fit(matrix)
    assert consensus_score(estimator.biclusters_, (matrix[None, :, 10] > 5, matrix[None, 20] > 5)) == 1
    assert estimator.get_shape(0) == (30, 5)
    np.testing.assert_array_equal(estimator.get_submatrix(0, matrix), matrix[20:50, 10:15])
    with pytest.raises(InputError, match="unknown parameter 'rank'"):
        estimator.set_params(rank=2)


@pytest.mark.filterwarnings("ignore")
def test_estimator_rows_refer_to_the_input_with_filtered_features():
    anndata = pytest.importorskip("anndata")
    frame = create_planted_frame()
    feature_types = ["Antibody Capture"] * 2 + ["Gene Expression"] * (len(frame) - 2)
    cells = anndata.AnnData(frame.T.to_numpy(), frame.T[[]], frame[[]].assign(feature_types=feature_types))
    estimator = bicluster.Qubic(max_blocks=1).fit(cells)
    expected = sorted(estimator.blocks_[0].genes, key=frame.index.get_loc)
    assert cells.var_names[estimator.rows_[0]].tolist() == expected
    assert estimator.input_summary.filtered["features"] == {"Antibody Capture": 2}
