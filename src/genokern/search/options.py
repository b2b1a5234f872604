"""The defaults and choices that the library and the command line share. This module imports no compiler."""

from typing import Literal

Method = Literal["lookup", "filter"]
OutputFormat = Literal["table", "cobs"]

DEFAULT_K = 31
DEFAULT_HASH_COUNT = 1
DEFAULT_FALSE_POSITIVE_RATE = 0.3
DEFAULT_THRESHOLD = 0.8
DEFAULT_METHOD: Method = "lookup"
DEFAULT_OUTPUT_FORMAT: OutputFormat = "table"
