import pytest

from genokern import calling


@pytest.fixture(scope="session")
def simulated_paths(tmp_path_factory):
    """The BAM and FASTA paths of a simulated sample, whose truth is beside them."""
    prefix = tmp_path_factory.mktemp("calling") / "s"
    calling.simulate(prefix, length=150_000, longest_indel=70, seed=1)
    return f"{prefix}.bam", f"{prefix}.fa"
