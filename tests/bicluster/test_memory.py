"""A job on a tall, wide or sparse matrix stays within its memory limit, or is rejected."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from genokern import InputError, bicluster

LIMIT_BYTES = 400 * 2**20


def write_sparse_matrix(gene_count, condition_count):
    """Write a matrix whose only values are a block of 3 genes by 3 conditions."""
    entries = "".join(f"{row} {column} 1\n" for row in (1, 2, 3) for column in (1, 2, 3))
    banner = "%%MatrixMarket matrix coordinate real general"
    Path("matrix.mtx").write_text(f"{banner}\n{gene_count} {condition_count} 9\n{entries}")


@pytest.mark.parametrize(
    ("gene_count", "condition_count", "ranks"),
    [(16_000_000, 3, 1), (3, 16_000_000, 1), (100_000, 100_000, 1), (100_000, 3, 127), (3, 100_000, 127)],
)
def test_matrix_that_does_not_fit_is_rejected(gene_count, condition_count, ranks):
    write_sparse_matrix(gene_count, condition_count)
    with pytest.raises(InputError, match="raise memory"):
        bicluster.find("matrix.mtx", ranks=ranks, memory=LIMIT_BYTES, device="cpu")


@pytest.mark.parametrize(("gene_count", "condition_count"), [(100_000, 3), (3, 150_000), (8000, 8000)])
def test_matrix_that_fits_stays_within_the_limit(peak_memory, gene_count, condition_count):
    write_sparse_matrix(gene_count, condition_count)
    outputs = ["-o", "blocks", "--symbols", "/dev/null", "--network", "network"]
    arguments = ["matrix.mtx", "-d", "-k", "3", "--device", "cpu", "--threads", "2", "--memory", str(LIMIT_BYTES)]
    assert peak_memory("bicluster", *arguments, *outputs) < LIMIT_BYTES
    assert len(Path("blocks").read_text().splitlines()) == 1 + 3 + 3


def test_sparse_input_is_not_converted_to_dense(peak_memory):
    random = np.random.default_rng(3)
    scipy.io.mmwrite("matrix.mtx", scipy.sparse.random_array((4000, 60_000), density=0.002, random_state=random))
    assert peak_memory("bicluster", "matrix.mtx", "-o", "blocks", "--device", "cpu") < 4 * 4000 * 60_000


def test_transposed_table_counts_its_buffered_values():
    header = ",".join(["gene", *(f"s{index}" for index in range(4000))])
    Path("table.csv").write_text(header + "\n" + "".join(f"g{index}{',1' * 4000}\n" for index in range(3000)))
    options = {"memory": "370M", "keep_values": False, "device": "cpu", "threads": 1, "max_blocks": 1}
    assert bicluster.find("table.csv", **options).symbols.planes.shape[0] == 3001
    with pytest.raises(InputError, match="raise memory"):
        bicluster.find("table.csv", transpose=True, **options)


def test_network_that_does_not_fit_is_rejected():
    blocks = bicluster.find(np.ones((3000, 3)), discrete=True, query=0, max_blocks=1, memory=LIMIT_BYTES, device="cpu")
    with pytest.raises(InputError, match="the network needs"):
        blocks.network(neighbours=3000)
