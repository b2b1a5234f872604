"""Exact matches that occur once in each of two sequences, and so fix the alignment between them."""

from typing import NamedTuple

MATCH_LENGTH = 20


class UniqueMatch(NamedTuple):
    """The start of the same bases in a query and in a target sequence."""

    query_start: int
    target_start: int


def find_unique_match(query: str, target: str, query_starts: range) -> UniqueMatch | None:
    """Return the first match at one of `query_starts` that occurs once in `query` and once in `target`, or None."""
    for start in query_starts:
        bases = query[start : start + MATCH_LENGTH]
        if -1 < target.find(bases) == target.rfind(bases) and query.find(bases) == query.rfind(bases):
            return UniqueMatch(start, target.find(bases))
    return None
