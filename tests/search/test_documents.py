from pathlib import Path

import pysam
import pytest

from genokern import InputError, search
from genokern.cli import run_command
from tests.helpers import format_fastq, generate_bases


def write_fasta(path, sequence=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f">contig\n{generate_bases(100) if sequence is None else sequence}\n")


def build_index(sources):
    """Return the sorted document names of an index of `sources`, and the counts of what was filtered out."""
    summary = search.build(sources, "i.cobs_compact")
    return sorted(search.Index("i.cobs_compact").names), summary.filtered


def test_symlinked_subdirectories_are_followed():
    for directory, names in {"docs/real": "ab", "store/first": "cd", "store/second/deep": "ef"}.items():
        for name in names:
            write_fasta(f"{directory}/{name}.fa")
    Path("docs/first").symlink_to("../store/first")
    Path("store/first/second").symlink_to("../second")
    assert build_index("docs") == (list("abcdef"), {})


def test_cycles_and_repeated_paths_are_counted():
    write_fasta("docs/real/a.fa")
    write_fasta("outside.fa")
    Path("docs/alias").symlink_to("real")
    Path("docs/real/loop").symlink_to("..")
    Path("docs/parent").symlink_to("..")
    Path("docs/a.fa").symlink_to("real/a.fa")
    Path("docs/renamed.fa").symlink_to("real/a.fa")
    expected = {"directories": {"symbolic link cycle": 2, "already visited": 1}, "files": {"reached twice": 2}}
    assert build_index(["docs", "docs/alias/a.fa"]) == (["a", "renamed"], expected)


def test_parent_of_a_symlink_is_that_of_its_target():
    write_fasta("store/sub/unused.fa")
    write_fasta("store/a.fa", generate_bases(100, 1))
    write_fasta("a.fa", generate_bases(100, 2))
    Path("link").symlink_to("store/sub")
    search.build("link/../a.fa", "i.cobs_compact")
    hits = search.Index("i.cobs_compact").query([generate_bases(100, 2), generate_bases(100, 1)])
    assert hits.query.tolist() == [1]


def test_skipped_files_and_empty_documents_are_counted(capsys):
    for name in ("a.fa", "b.gbk", "c.txt", "._a.fa", ".DS_Store", "a.fa.cobs_cache"):
        write_fasta(f"docs/{name}")
    write_fasta("docs/failed.fa", "")
    Path("docs/unmounted").symlink_to("absent")
    Path("docs/self").symlink_to("self")
    file_counts = {"hidden": 1, "not named as FASTA or FASTQ": 2, "broken symbolic link": 2}
    assert build_index("docs") == (["a", "failed"], {"files": file_counts, "documents": {"no usable k-mer": 1}})
    assert run_command(["search", "index", "docs", "-o", "i.cobs_compact"]) == 0
    assert capsys.readouterr().err.count("Filtered out 5 files") == 1


def test_broken_link_to_a_document_is_an_error():
    write_fasta("docs/a.fa")
    Path("docs/b.fa").symlink_to("absent.fa")
    with pytest.raises(InputError, match=r"cannot read docs/b\.fa"):
        build_index("docs")


def test_directory_with_only_other_files_is_an_error():
    write_fasta("docs/a.fa")
    write_fasta("genbank/b.gbk")
    with pytest.raises(InputError, match=r"no documents in genbank \(not named as FASTA or FASTQ: 1\)"):
        build_index(["docs", "genbank"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f">p\n{generate_bases(300, alphabet='ACDEFGHIKLMNPQRSTVWY')}\n", "is not DNA.*canonicalize=False"),
        (f">r\n{generate_bases(300, alphabet='ACGU')}\n", "is not DNA.*replace U with T"),
        (f">n\n{'N' * 5000}\n", "has sequences but no usable 31-mer"),
        (format_fastq([generate_bases(25, seed) for seed in range(100)]), "has sequences but no usable 31-mer"),
    ],
    ids=["protein", "RNA", "masked", "short reads"],
)
def test_document_without_usable_dna_is_an_error(text, message):
    write_fasta("docs/a.fa")
    Path("docs/b.fa").write_text(text)
    with pytest.raises(InputError, match=f"docs/b.fa {message}"):
        build_index("docs")


def test_assembly_with_many_ambiguous_bases_is_accepted():
    write_fasta("a.fa", "N" * 70_000 + "-" * 500 + "RYKM" + generate_bases(100))
    assert build_index("a.fa") == (["a"], {})


def test_filtered_reads_of_a_bam_are_counted_once():
    with pysam.AlignmentFile("a.bam", "wb", header={"SQ": [{"SN": "c", "LN": 999}]}) as bam:
        for flag in (0, 256, 256):
            line = f"r\t{flag}\tc\t1\t60\t50M\t*\t0\t0\t{generate_bases(50)}\t{'I' * 50}"
            bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    expected = {"reads": {"secondary": 2}}
    assert build_index("a.bam") == (["a"], expected)
    assert search.Index("i.cobs_compact").query("a.bam").input_summary.filtered == expected
