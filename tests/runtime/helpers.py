"""Tasks for synthetic stages, and one small job of each engine on the files of the fixture `inputs`."""

import io
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

import genokern
from genokern.runtime.backends.base import LocalBackend
from genokern.runtime.operation import Operation
from genokern.runtime.stage import Stage


@dataclass
class Span:
    start: int
    size: int


def split_span(span):
    half_size = span.size // 2
    return [Span(span.start, half_size), Span(span.start + half_size, span.size - half_size)]


def create_stage(function, inputs, tasks, **fields):
    """Return a stage whose CPU implementation is `function`."""
    return Stage(Operation.from_function("test", function), inputs, tasks, **fields)


class BuiltIndex:
    """The result of building an index, with the `write` method of the other results."""

    def __init__(self, directory, **options):
        genokern.search.build(directory / "all" / "genomes", "new.cobs_classic", **options)

    def write(self, target):
        target.write(Path("new.cobs_classic").read_bytes())


def scan_pairs(directory, **options):
    return genokern.epistasis.pairs(directory / "study", p_value=0.01, **options)


def scan_triples(directory, **options):
    return genokern.epistasis.triples(directory / "study", chromosomes="1-2", top=50, **options)


def compute_likelihoods(directory, **options):
    return genokern.pairhmm.likelihoods(directory / "batches", **options)


def call_variants(directory, **options):
    return genokern.calling.call(directory / "sample.bam", directory / "sample.fa", **options)


def count_kmers(directory, **options):
    return genokern.kmers.count(os.path.relpath(directory / "reads.normal.fq"), **options)


def count_short_kmers(directory, **options):
    return genokern.kmers.count(directory / "reads.normal.fq", k=7, **options)


def call_somatic_variants(directory, **options):
    return genokern.kmers.somatic(directory / "reads.normal.fq", directory / "reads.tumor.fq", **options)


def query_index(directory, **options):
    return genokern.search.Index(directory / "i.cobs_compact", **options).query(directory / "all" / "queries.fa")


def find_biclusters(directory, **options):
    return genokern.bicluster.find(directory / "matrix", **options)


JOBS = {
    "pairs": scan_pairs,
    "triples": scan_triples,
    "pairhmm": compute_likelihoods,
    "call": call_variants,
    "count": count_kmers,
    "count short": count_short_kmers,
    "somatic": call_somatic_variants,
    "index": BuiltIndex,
    "query": query_index,
    "bicluster": find_biclusters,
}


def run_job(job_name, directory, **options):
    """Return the output of the job `job_name` on the inputs in `directory`. The default device is the CPU."""
    stream = io.BytesIO()
    JOBS[job_name](directory, **{"device": "cpu"} | options).write(stream)
    return stream.getvalue()


def forbid_local_execution(monkeypatch):
    """Fail the test if this process executes a task of a stage that is not marked as local."""
    create_executor = LocalBackend.create_executor

    def create_failing_executor(backend, device, stage, *arguments):
        executor = create_executor(backend, device, stage, *arguments)
        if not stage.resources.is_local:
            executor.execute_task = lambda task: pytest.fail(f"a task of {stage.operation.name} was executed")
        return executor

    monkeypatch.setattr(LocalBackend, "create_executor", create_failing_executor)
