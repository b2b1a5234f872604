"""A stale or corrupt index or header gives one line that names the file, and a missing FASTA index is built."""

import gzip
import os
import tempfile
from pathlib import Path

import pysam
import pytest

from genokern import InputError, calling
from genokern.formats.reads.fasta import write_fasta
from tests.calling.helpers import GENOME, add_snp, call_genotypes, get_error_line, tile_reads, write_reads
from tests.helpers import generate_bases

SNP_HAPLOTYPE = add_snp(500, add_snp(2500))
INDEX_KINDS = [("a.bam", ".bai"), ("a.bam", ".csi"), ("a.cram", ".crai")]


def write_alignments(name, read_count):
    """Write the first `read_count` of a fixed list of reads to `name`, in blocks or containers of 100 reads."""
    write_reads(tile_reads(SNP_HAPLOTYPE, range(read_count)))
    options = {"format_options": [b"seqs_per_slice=100"], "reference_filename": "r.fa"} if "cram" in name else {}
    with (
        pysam.AlignmentFile("r.bam") as source,
        pysam.AlignmentFile(name, "wc" if options else "wb", template=source, **options) as target,
    ):
        for index, read in enumerate(source, 1):
            target.write(read)
            if index % 100 == 0 and not options:
                target.flush()


def index_alignments(name, suffix):
    pysam.index(*(["-c"] if suffix == ".csi" else []), name)


def write_sam_as_bam(header, contig="chr1", name="a.bam"):
    """Write reads with a SNP on `contig` under the `header` lines, which are bytes, and their reference."""
    write_fasta("r.fa", {contig: GENOME})
    lines = [
        f"r\t0\t{contig}\t{start + 1}\t60\t100M\t*\t0\t0\t{bases}\t*\n" for start, bases, _ in tile_reads(add_snp(1500))
    ]
    Path("a.sam").write_bytes(f"@SQ\tSN:{contig}\tLN:3000\n".encode() + header + "".join(lines).encode())
    pysam.view("-b", "--no-PG", "-o", "written.bam", "a.sam", catch_stdout=False)
    pysam.index("written.bam")
    for suffix in ("", ".bai"):
        Path(f"written.bam{suffix}").replace(name + suffix)


@pytest.mark.parametrize(("name", "suffix"), INDEX_KINDS)
@pytest.mark.parametrize(("old_count", "new_count"), [(1000, 2900), (1050, 2900), (0, 2900), (2900, 1000)])
def test_index_of_a_replaced_file_is_an_error(name, suffix, old_count, new_count, capfd):
    write_alignments(name, old_count)
    index_alignments(name, suffix)
    write_alignments(name, new_count)
    os.utime(name + suffix)
    line = get_error_line(capfd, name, "-R", "r.fa", "--checkpoint", "checkpoint")
    assert f"{name}{suffix} does not match" in line
    index_alignments(name, suffix)
    expected = [501, 2501] if new_count > 2500 else [501]
    assert [call[0] for call in call_genotypes(name, "r.fa", checkpoint="checkpoint")] == expected


@pytest.mark.parametrize(("name", "suffix"), INDEX_KINDS)
def test_old_timestamp_is_not_an_error(name, suffix, capfd):
    write_alignments(name, 2900)
    index_alignments(name, suffix)
    index_path = Path(name + suffix).replace(f"a{suffix}")
    os.utime(index_path, (0, 0))
    assert [call[0] for call in call_genotypes(name, "r.fa")] == [501, 2501]
    assert "older" not in capfd.readouterr().err


@pytest.mark.parametrize(("name", "suffix"), INDEX_KINDS)
def test_truncated_index_is_named(name, suffix):
    write_alignments(name, 2900)
    index_alignments(name, suffix)
    content = Path(name + suffix).read_bytes()
    truncations = [content[:size] for size in (0, 3, 17, len(content) // 2, len(content) - 3)]
    if suffix != ".bai":
        truncations.append(gzip.compress(gzip.decompress(content)[:-60]))
    for truncated in truncations:
        Path(name + suffix).write_bytes(truncated)
        with pytest.raises(InputError, match=rf"the index \S+{name}{suffix} "):
            calling.call(name, "r.fa")


def test_truncated_cram_is_named(capfd):
    write_alignments("a.cram", 2900)
    pysam.index("a.cram")
    Path("a.cram").write_bytes(Path("a.cram").read_bytes()[:-500])
    assert "a.cram is truncated" in get_error_line(capfd, "a.cram", "-R", "r.fa")


@pytest.mark.parametrize("offset", [0, 5, 7, 30, 200, -20])
@pytest.mark.parametrize("is_recompressed", [False, True])
def test_corrupt_header_gives_one_line(offset, is_recompressed, capfd):
    write_reads(tile_reads(GENOME))
    content = Path("r.bam").read_bytes()
    if is_recompressed:
        content = gzip.decompress(content)
    if offset < 0:
        offset = content.find(b"other7\0") + offset if is_recompressed else 400
    content = content[:offset] + b"\xff" * 8 + content[offset + 8 :]
    with pysam.BGZFile("r.bam", "wb") if is_recompressed else Path("r.bam").open("wb") as file:
        file.write(content)
    assert "r.bam" in get_error_line(capfd, "r.bam", "-R", "r.fa")


@pytest.mark.parametrize(
    ("header", "name", "expected"),
    [
        (b"@RG\tID:a\tSM:M\xc3\xbcller  1\n", "a.bam", "Müller 1"),
        (b"@RG\tID:a\tSM:a\x1b[2Jb\n", "a.bam", "a\\x1b[2Jb"),
        (b"@RG\tID:a\tSM:s\tPI:unknown\tXY:1\n@CO\tnote\n", "a.bam", "s"),
        (b"", "two\twords\n.bam", "two words"),
        (b"", " .bam", "sample"),
    ],
)
def test_sample_name_is_one_field_of_valid_text(header, name, expected):
    write_sam_as_bam(header, name=name)
    calling.call(name, "r.fa").write("calls.vcf")
    assert list(pysam.VariantFile("calls.vcf").header.samples) == [expected]


@pytest.mark.parametrize("contig", ["a;b", "gi|5|ref", "HLA-A*01:01", 'a"b', "NA"])
def test_contig_name_may_contain_punctuation(contig):
    write_sam_as_bam(b"", contig)
    Path("a.bed").write_text(f"{contig}\t1000\t2000\n")
    calls = calling.call("a.bam", "r.fa", regions="a.bed")
    calls.write("calls.vcf.gz")
    assert [record.pos for record in pysam.VariantFile("calls.vcf.gz").fetch(contig)] == [1501]
    assert calls.to_frame().CHROM.tolist() == [contig]


@pytest.mark.parametrize("contig", ["a,b", "a>b", "#a"])
def test_contig_name_that_vcf_cannot_represent_is_an_error(contig):
    write_sam_as_bam(b"", contig)
    with pytest.raises(InputError, match="VCF does not allow"):
        calling.call("a.bam", "r.fa")


@pytest.mark.parametrize(
    "edit_text",
    [
        lambda text: text.replace(">chr1", ">chr1 a description"),
        lambda text: ">first\nACGT\n" + text,
        lambda text: text + ">last\nACGT\n",
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text[:-100],
        lambda text: text.replace(">chr1", ">chrX").replace(">chr2", ">chr1"),
        lambda text: f">chr1\n{GENOME}\n>chr2\n{GENOME}\n",
    ],
)
def test_stale_fai_is_named(edit_text, capfd):
    write_reads(tile_reads(SNP_HAPLOTYPE))
    write_fasta("r.fa", {"chr1": GENOME, "chr2": GENOME[::-1]})
    pysam.faidx("r.fa")
    Path("r.fa").write_bytes(edit_text(Path("r.fa").read_text()).encode())
    assert "r.fa.fai is stale" in get_error_line(capfd, "r.bam", "-R", "r.fa")


@pytest.mark.parametrize("suffix", [".fai", ".gzi"])
@pytest.mark.parametrize("fault", ["stale", "truncated", "empty"])
def test_invalid_index_of_a_compressed_reference_is_named(suffix, fault, capfd):
    write_reads(tile_reads(add_snp(1500)))
    contents = []
    for seed, length in ((1, 100_000), (2, 200_000)):
        write_fasta("r.fa", {"first": generate_bases(length, seed), "chr1": GENOME})
        pysam.tabix_compress("r.fa", "r.fa.gz", force=True)
        pysam.faidx("r.fa.gz")
        contents.append(Path(f"r.fa.gz{suffix}").read_bytes())
    assert len(calling.call("r.bam", "r.fa.gz")) == 1
    Path(f"r.fa.gz{suffix}").write_bytes({"stale": contents[0], "truncated": contents[1][:17], "empty": b""}[fault])
    assert f"r.fa.gz{suffix} is stale or corrupt" in get_error_line(capfd, "r.bam", "-R", "r.fa.gz")


@pytest.mark.parametrize("text", [">chr1 a\r\n{0}\r\n\r\n", ">empty\n>chr1\n{0}", ">chr1\n{0}\n>chr1\nAC\n"])
def test_current_fai_of_an_unusual_reference_is_accepted(text):
    write_reads(tile_reads(add_snp(1500)))
    Path("r.fa").write_bytes(text.format(GENOME).encode())
    pysam.faidx("r.fa")
    assert len(calling.call("r.bam", "r.fa")) == 1


@pytest.mark.parametrize("name", ["a.bam", "a.cram"])
@pytest.mark.parametrize("reference", ["r.fa", "r.fa.gz"])
def test_reference_in_a_read_only_directory_gets_a_temporary_index(name, reference, monkeypatch):
    write_alignments(name, 2900)
    pysam.index(name)
    directory = Path("read_only").absolute()
    directory.mkdir()
    pysam.tabix_compress("r.fa", str(directory / "r.fa.gz"))
    Path("r.fa").replace(directory / "r.fa")
    create_directory = tempfile.mkdtemp

    # Permissions do not apply to root, so the failure is injected.
    def create_directory_elsewhere(suffix=None, prefix=None, dir=None):
        if dir == directory:
            raise PermissionError(13, "Permission denied")
        return create_directory(suffix, prefix, dir)

    monkeypatch.setattr(tempfile, "mkdtemp", create_directory_elsewhere)
    assert [call[0] for call in call_genotypes(name, directory / reference)] == [501, 2501]
    assert sorted(path.name for path in directory.iterdir()) == ["r.fa", "r.fa.gz"]
