import os
import subprocess
import sys
from pathlib import Path

from tests import fuzz


def test_corrupt_files_give_a_result_or_an_input_error():
    environment = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path]),
    }
    output = subprocess.check_output([sys.executable, "-m", "tests.fuzz", "200"], env=environment, text=True)
    rejected_counts = {target: int(count) for target, count, _ in map(str.split, output.splitlines())}
    assert list(rejected_counts) == list(fuzz.TARGETS)
    for target in ("reads", "kff", "cobs", "batches", "genotypes", "matrices"):
        assert rejected_counts[target] > 20, target
