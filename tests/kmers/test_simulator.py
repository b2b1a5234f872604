from pathlib import Path

import pytest

from genokern import InputError, kmers


def test_same_seed_gives_same_files():
    for prefix, seed in (("a", 1), ("b", 1), ("c", 2)):
        kmers.simulate(prefix, genome=5000, variants=2, heterozygosity=0.01, seed=seed)
    for suffix in ("genome.fa", "normal.fq", "tumor.fq", "truth.tsv"):
        first, repeated, other = (Path(f"{prefix}.{suffix}").read_bytes() for prefix in "abc")
        assert first == repeated != other


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"read_length": 5001}, "read_length must be from 1 to the genome's length of 5,000, got 5001"),
        ({"depth": -1}, "depth must be at least 0, got -1"),
        ({"error_rate": 2}, "error_rate must be from 0 to 1, got 2"),
        ({"heterozygosity": 2}, "heterozygosity must be from 0 to 1, got 2"),
        ({"variants": 3}, "variants must be from 0 to 2, "),
        ({"fractions": (0.5, 0.25)}, "fractions must be ascending"),
    ],
)
def test_invalid_option_is_rejected_before_writing(options, message):
    with pytest.raises(InputError, match=message):
        kmers.simulate("s", genome=5000, **options)
    assert list(Path().iterdir()) == []
