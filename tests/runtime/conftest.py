import contextlib

import pytest

import genokern


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """Return a directory with the inputs of `helpers.JOBS`."""
    directory = tmp_path_factory.mktemp("inputs")
    with contextlib.chdir(directory):
        genokern.epistasis.simulate("study", samples=300, variants=1500, missing=0.001)
        genokern.pairhmm.simulate("batches", regions=12)
        genokern.calling.simulate("sample", length=70_000)
        genokern.kmers.simulate("reads", genome=60_000, variants=5)
        genokern.search.simulate("all", documents=12, length=20_000, queries=9)
        genokern.search.build("all/genomes", "i.cobs_compact")
        genokern.bicluster.simulate("matrix", genes=700)
    return directory
