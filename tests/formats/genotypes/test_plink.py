"""PLINK 1 file sets and phenotype files in the variations that other programs write."""

import gzip
import logging

import numpy as np
import pandas as pd
import pytest

from genokern import InputError, epistasis
from genokern.formats.genotypes.packed_calls import pack_codes

SAMPLE_COUNT = 102
VARIANT_COUNT = 200


@pytest.fixture
def study(tmp_path):
    epistasis.simulate(tmp_path / "s", samples=SAMPLE_COUNT, variants=VARIANT_COUNT, missing=0.02)
    return tmp_path / "s"


def scan_study(study, *args, **options):
    return epistasis.pairs(study, *args, p_value=0.01, device="cpu", **options)


def read_rows(path):
    return [line.split() for line in path.read_text().splitlines()]


def write_rows(path, rows, separator=" ", preamble="", line_ending="\n"):
    path.write_bytes((preamble + "".join(separator.join(row) + line_ending for row in rows)).encode())
    return path


def rewrite_rows(path, transform, **style):
    write_rows(path, transform(read_rows(path)), **style)


def map_calls(study):
    """Return the calls of `study` as a writable array, [variant, byte]."""
    return np.memmap(study.with_suffix(".bed"), offset=3).reshape(VARIANT_COUNT, -1)


@pytest.mark.parametrize("suffix", [".bim", ".fam"])
@pytest.mark.parametrize(
    "style",
    [
        {"separator": "\t", "line_ending": "\r\n"},
        {"separator": "  \t", "line_ending": " \n\n"},
        {"line_ending": "\r"},
        {"preamble": "\ufeff"},
        {"preamble": "# exported today\n\n"},
    ],
)
def test_whitespace_line_endings_and_preamble_do_not_change_hits(study, suffix, style):
    expected = scan_study(study).to_frame()
    rewrite_rows(study.with_suffix(suffix), list, **style)
    pd.testing.assert_frame_equal(scan_study(study).to_frame(), expected)


@pytest.mark.parametrize(
    ("suffix", "transform", "separator"),
    [
        (".fam", lambda rows: [[*row[:5], str(int(row[5]) - 1)] for row in rows], " "),
        (".fam", lambda rows: [[*row[:4], "0", row[5] + ".0", "extra"] for row in rows], " "),
        (".fam", lambda rows: [["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"], *rows], " "),
        (".fam", lambda rows: [[row[0], "Zoë " + row[1], *row[2:]] for row in rows], "\t"),
        (".fam", list, ","),
        (".bim", lambda rows: [row[:2] + row[3:] for row in rows], " "),
        (".bim", lambda rows: [[*row[:3], f"{float(row[3]):e}", *row[4:]] for row in rows], " "),
    ],
    ids=["0/1", "unknown sex", "header", "spaces in names", "commas", "no distances", "positions as R writes them"],
)
def test_equivalent_columns_do_not_change_hits(study, suffix, transform, separator):
    expected = scan_study(study).to_frame()
    rewrite_rows(study.with_suffix(suffix), transform, separator=separator)
    pd.testing.assert_frame_equal(scan_study(study).to_frame(), expected)


def test_compressed_sample_major_files_do_not_change_hits(study):
    expected = scan_study(study).to_frame()
    calls = np.frombuffer(study.with_suffix(".bed").read_bytes()[3:], np.uint8).reshape(VARIANT_COUNT, -1)
    codes = np.stack([calls >> shift & 3 for shift in (0, 2, 4, 6)], axis=2).reshape(VARIANT_COUNT, -1)[
        :, :SAMPLE_COUNT
    ]
    study.with_suffix(".bed").write_bytes(b"\x6c\x1b\x00" + pack_codes(codes.T).tobytes())
    for path in list(study.parent.iterdir()):
        path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    pd.testing.assert_frame_equal(scan_study(study.with_suffix(".bed.gz")).to_frame(), expected)


def test_padding_bits_are_ignored(study):
    expected = scan_study(study).to_frame()
    map_calls(study)[:, -1] |= 0b01010000
    pd.testing.assert_frame_equal(scan_study(study).to_frame(), expected)


def test_filtered_variants_and_samples_are_counted_by_reason(study, caplog):
    chromosomes = ["23", "chr24", "23", "24.0", "023", "0", "XY", "25", "MT", "26", "scaffold_7"]
    variant_rows = read_rows(study.with_suffix(".bim"))
    sample_rows = read_rows(study.with_suffix(".fam"))
    for row, chromosome in zip(variant_rows, chromosomes, strict=False):
        row[0] = chromosome
    variant_rows[20][3] = "-5"
    for row, missing_code in zip(sample_rows, ["-9", "NA", "0"], strict=False):
        row[5] = missing_code
    write_rows(study.with_suffix(".bim"), variant_rows)
    write_rows(study.with_suffix(".fam"), sample_rows)
    map_calls(study)[30:32, :-1] = [[0b10101010], [0b01010101]]
    map_calls(study)[30:32, -1] = 0b0101
    with caplog.at_level(logging.INFO, "genokern"):
        hits = scan_study(study)
    assert hits.skipped == {
        "on chromosome X or Y": 5,
        "with a negative position": 1,
        "with fewer than two genotypes": 2,
    }
    assert not np.isin([hits.first, hits.second], [0, 1, 2, 3, 4, 20, 30, 31]).any()
    assert hits.to_frame().N.max() == SAMPLE_COUNT - 3
    assert hits.input_summary.filtered["variants"] == hits.skipped
    assert "Filtered out 3 samples (with no phenotype: 3); 8 variants (on chromosome X or Y: 5, " in caplog.text


def test_non_human_chromosome_numbers_need_autosome_count(study):
    rewrite_rows(
        study.with_suffix(".bim"), lambda rows: [[str(min(index + 1, 30)), *row[1:]] for index, row in enumerate(rows)]
    )
    with pytest.raises(InputError, match="autosomes"):
        scan_study(study)
    assert scan_study(study, autosomes=29).skipped == {"on chromosome X or Y": VARIANT_COUNT - 29}


@pytest.mark.parametrize(
    ("suffix", "transform", "message"),
    [
        (".bim", lambda rows: rows[:-1], r"s.bim does not match \(the size fits 200 variants\)"),
        (".bim", lambda rows: [*rows[:7], rows[7][:4], *rows[8:]], "line 8: found 4 fields"),
        (".bim", lambda rows: [["CHR", "SNP", "CM", "BP", "A1", "A2"], *rows], "line 1: the position 'BP'"),
        (".bim", lambda rows: [[*row[:3], "12.000", *row[4:]] for row in rows], "thousands"),
        (".bim", lambda rows: [], "no variants"),
        (".fam", lambda rows: rows[:-9], "s.fam does not match"),
        (".fam", lambda rows: rows[1:], "calls for more samples than the 101"),
        (".fam", lambda rows: [*rows, rows[0]], "calls for fewer samples than the 103"),
        (".fam", lambda rows: [*rows[:4], ["two", *rows[4]], *rows[5:]], "line 5: found 7 fields"),
        (".fam", lambda rows: [[*row[:5], f"{index}.5"] for index, row in enumerate(rows)], "quantitative"),
        (".fam", lambda rows: [[*row[:5], "2"] for row in rows], "102 cases .* 0 controls .* both classes"),
        (".fam", lambda rows: [[*row[:5], "ill"] for row in rows], "with the phenotype 'ill': 102"),
    ],
)
def test_invalid_rows_raise_error_with_cause(study, suffix, transform, message):
    rewrite_rows(study.with_suffix(suffix), transform)
    with pytest.raises(InputError, match=message):
        scan_study(study)


@pytest.mark.parametrize(
    ("suffix", "transform", "message"),
    [
        (".bed", lambda data: data[:-5], "truncated"),
        (".bed", lambda data: b"", "is not a valid PLINK 1 .bed file"),
        (".bed", lambda data: b"chr1\t100\t200\n", "is not a valid PLINK 1 .bed file"),
        (".bim", lambda data: gzip.compress(data)[:-30], "s.bim is corrupt or truncated"),
        (".fam", lambda data: data.decode().encode("utf-16"), "UTF-16"),
    ],
)
def test_corrupt_bytes_raise_error_with_cause(study, suffix, transform, message):
    study.with_suffix(suffix).write_bytes(transform(study.with_suffix(suffix).read_bytes()))
    with pytest.raises(InputError, match=message):
        scan_study(study)


@pytest.fixture
def phenotypes(study):
    """Erase the phenotypes of the .fam file. Return the expected hits, and `FID IID value` rows in reverse order."""
    expected = scan_study(study).to_frame()
    fam_rows = read_rows(study.with_suffix(".fam"))
    write_rows(study.with_suffix(".fam"), [[*row[:5], "-9"] for row in fam_rows])
    return expected, [[row[0], row[1], row[5]] for row in reversed(fam_rows)]


def quote_like_r(rows):
    body = [[f'"{index}"', f'"{fid}"', f'"{iid}"', value] for index, (fid, iid, value) in enumerate(rows)]
    return [['"FID"', '"IID"', '"y"'], *body]


PHENOTYPE_STYLES = {
    "PLINK 1": (list, {}, None),
    "0/1": (lambda rows: [[*ids, str(int(value) - 1)] for *ids, value in rows] + [["other", "study", "7.5"]], {}, None),
    "names only": (lambda rows: [["#IID", "T1D"]] + [row[1:] for row in rows], {"separator": "\t"}, None),
    "reversed columns": (lambda rows: [["y", "IID", "FID"]] + [row[::-1] for row in rows], {}, None),
    "no families": (lambda rows: [["0", *row[1:]] for row in rows], {}, None),
    "title": (
        lambda rows: [["Our cohort"], [], ["fid", "iid", "y"], *rows],
        {"separator": ",", "line_ending": "\r\n"},
        None,
    ),
    "decimal commas": (
        lambda rows: [[*ids, f"{value},0"] for *ids, value in rows],
        {"separator": ";", "preamble": "\ufeff"},
        None,
    ),
    "named column": (
        lambda rows: [["FID", "IID", "BMI", "T1D"]] + [[*ids, "", value] for *ids, value in rows],
        {"separator": ","},
        "t1d",
    ),
    "from R": (quote_like_r, {}, "y"),
}


@pytest.mark.parametrize(("transform", "style", "column_name"), PHENOTYPE_STYLES.values(), ids=PHENOTYPE_STYLES)
def test_phenotype_file_gives_hits_of_fam_column(study, phenotypes, transform, style, column_name):
    expected, rows = phenotypes
    path = write_rows(study.with_suffix(".pheno"), transform(rows), **style)
    pd.testing.assert_frame_equal(scan_study(study, path, phenotype_name=column_name).to_frame(), expected)


@pytest.mark.parametrize(
    ("transform", "column_name", "message"),
    [
        (lambda rows: [[fid, f"x{iid}", value] for fid, iid, value in rows], None, "names no sample"),
        (lambda rows: [*rows, [*rows[0][:2], "-9"]], None, "line 103: a second, different value"),
        (lambda rows: [["FID", "IID", "y"], *rows], "z", "no column 'z'; its header contains: FID, IID, y"),
    ],
)
def test_invalid_phenotype_file_raises_error_with_cause(study, phenotypes, transform, column_name, message):
    _, rows = phenotypes
    with pytest.raises(InputError, match=message):
        scan_study(study, write_rows(study.with_suffix(".pheno"), transform(rows)), phenotype_name=column_name)
