"""The defaults of the k-mer functions. This module imports no compiler, so `--help` can use it."""

from typing import Literal, NamedTuple

DEFAULT_KMER_LENGTH = 31
DEFAULT_MIN_COUNT = 2
DEFAULT_MIN_QUALITY = 0
DEFAULT_DUMP_MIN_COUNT = 1
MIN_SOMATIC_KMER_LENGTH = 15

type PresetName = Literal["smufin"]


class SomaticPreset(NamedTuple):
    """The values that somatic calling uses for the options that are None."""

    k: int
    min_quality: int


SOMATIC_PRESETS: dict[str | None, SomaticPreset] = {
    None: SomaticPreset(DEFAULT_KMER_LENGTH, DEFAULT_MIN_QUALITY),
    "smufin": SomaticPreset(k=30, min_quality=20),
}
