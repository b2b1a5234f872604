import copy
import gc
import io
import multiprocessing
import pickle
import shutil
import weakref
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from genokern import kmers
from genokern.kmers import api
from genokern.runtime.runtime import Runtime
from tests.helpers import format_fastq, generate_bases, sample_reads
from tests.kmers.helpers import assert_counts_equal, format_sam_record
from tests.reference import kmers as model

READS = sample_reads(generate_bases(3000), 200)
EXPECTED = model.count_kmers(READS, 31)


def write_to_bytes(result):
    """Return the bytes that `result.write` produces."""
    stream = io.BytesIO()
    result.write(stream)
    return stream.getvalue()


@pytest.mark.parametrize("source", ["memory", "spilled", "checkpoint", "file", "iterator"])
@pytest.mark.parametrize("copy_result", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
def test_copy_outlives_the_original_and_its_files(source, copy_result, override_budget):
    Path("work").mkdir()
    Path("work/reads.sam").write_text("".join(map(format_sam_record, [*READS, "*"])))
    if source == "spilled":
        override_budget(partition_bytes=1)
    if source == "iterator":
        original = kmers.count(sequences=(read for read in READS))
    else:
        original = kmers.count("work/reads.sam", checkpoint="work/checkpoint" if source == "checkpoint" else None)
    if source == "file":
        original.write("work/counts.kff")
        original = kmers.load("work/counts.kff")
    expected_bytes = write_to_bytes(original)
    expected_attributes = {name: value for name, value in vars(original).items() if not name.startswith("_")}
    result = copy_result(original)
    assert type(result) is type(original)
    del original
    gc.collect()
    shutil.rmtree("work")

    assert_counts_equal(result, EXPECTED, min_count=2)
    assert write_to_bytes(result) == expected_bytes
    assert {name: getattr(result, name) for name in expected_attributes} == expected_attributes
    queries = [*EXPECTED, "T" * 31]
    assert result.query(queries).tolist() == [EXPECTED[kmer] * (EXPECTED[kmer] > 1) for kmer in queries]
    assert len(result.to_frame()) == len(result)
    assert len(result.plot().axes) == 2
    result.write_query("lines", [queries[0]])
    assert Path("lines").read_text() == f"{queries[0]}\t{result.query(queries[0])[0]}\n"
    assert len(pickle.dumps(result)) < 16 * len(result) + 2000


def test_empty_result_and_spectrum_can_be_pickled():
    empty = pickle.loads(pickle.dumps(kmers.count(sequences=[])))
    assert_counts_equal(empty, {})
    assert empty.query("A" * 31).tolist() == [0]
    spectrum = kmers.count(sequences=READS).spectrum
    assert write_to_bytes(pickle.loads(pickle.dumps(spectrum))) == write_to_bytes(spectrum)


def test_result_does_not_retain_its_runtime(monkeypatch):
    job_references = []

    def create_runtime(**options):
        runtime = Runtime(**options)
        job_references.append(weakref.ref(runtime._job))
        return runtime

    monkeypatch.setattr(api, "Runtime", create_runtime)
    Path("reads.fq").write_text(format_fastq(READS))
    result = kmers.count("reads.fq", checkpoint="checkpoint")
    gc.collect()
    assert [reference() for reference in job_references] == [None]
    assert_counts_equal(result, EXPECTED, min_count=2)


def test_result_can_be_returned_from_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(partial(kmers.count, sequences=READS, device="cpu")).result()
    assert_counts_equal(result, EXPECTED, min_count=2)
