"""Print the seconds of one statement of `jobs.py`, excluding imports: `time_statement.py DEVICE SETUP STATEMENT`."""

import importlib
import logging
import re
import sys
import time
from pathlib import Path

import numpy as np
from pairhmm_batches import read_regions

import genokern

# A statement that contains one of these words imports that library lazily.
LIBRARIES_BY_WORD = {"to_frame": "pandas", "plot": "matplotlib.figure"}


def generate_genotypes(prefix: str) -> np.ndarray:
    """Return random genotypes with the shape (samples, variants) of the PLINK files at `prefix`."""
    shape = [Path(f"{prefix}.{suffix}").read_bytes().count(b"\n") for suffix in ("fam", "bim")]
    return np.random.default_rng(0).integers(3, size=shape, dtype=np.int8)


def read_table(path: str) -> object:
    """Return the expression matrix at `path` as a pandas DataFrame."""
    return importlib.import_module("pandas").read_csv(path, sep="\t", index_col=0)


def main() -> None:
    device, setup, statement = sys.argv[1:]
    # `wide.py` reads from this log whether kernels were compiled.
    logging.basicConfig()
    logging.getLogger("genokern.jit").setLevel(logging.INFO)
    namespace = {
        "genokern": genokern,
        "options": {"device": device},
        "generate_genotypes": generate_genotypes,
        "read_regions": read_regions,
        "read_table": read_table,
    }
    for word, module_name in LIBRARIES_BY_WORD.items():
        if word in statement:
            importlib.import_module(module_name)
    for engine_name, attribute_name in re.findall(r"genokern\.(\w+)\.(\w+)", statement):
        getattr(getattr(genokern, engine_name), attribute_name)
    exec(setup, namespace)
    start_time = time.perf_counter()
    exec(statement, namespace)
    print(time.perf_counter() - start_time)


if __name__ == "__main__":
    main()
