"""Dividing the requested regions into tasks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from genokern.formats.variants.intervals import Intervals

_MAX_GAP_LENGTH = 2**13
# A task that overflows has already read most of a full buffer, so its parts should not overflow again.
_PART_COUNT = 4


@dataclass(frozen=True)
class CallingWindow:
    """The spans of a contig that one task fetches and calls together."""

    contig: str
    spans: tuple[tuple[int, int], ...]
    previous_stop: int
    """The stop of the contig's last requested span before these, or 0. An earlier task counts the reads before it."""

    @property
    def size(self) -> int:
        """The number of requested bases."""
        return sum(stop - start for start, stop in self.spans)

    @property
    def extent(self) -> int:
        """The number of bases from the start of the first span to the stop of the last."""
        return self.spans[-1][1] - self.spans[0][0]

    def split(self) -> Iterator["CallingWindow"]:
        """Yield shorter windows that together have the same bases."""
        return _divide_spans(self.contig, self.spans, -(-self.extent // _PART_COUNT), self.previous_stop)


def divide_intervals(intervals: Intervals, max_extent: int) -> Iterator[CallingWindow]:
    """Yield windows that cover `intervals` in order. None exceeds `max_extent` or contains a long gap."""
    for contig, spans in intervals.items():
        yield from _divide_spans(contig, spans, max_extent, 0)


def _divide_spans(
    contig: str, spans: Iterable[tuple[int, int]], max_extent: int, previous_stop: int
) -> Iterator[CallingWindow]:
    """Yield the windows of the `spans` of `contig`, the first of which follows `previous_stop`."""
    pending: list[tuple[int, int]] = []
    for span_start, span_stop in spans:
        for start in range(span_start, span_stop, max_extent):
            stop = min(start + max_extent, span_stop)
            if pending and (stop - pending[0][0] > max_extent or start - pending[-1][1] > _MAX_GAP_LENGTH):
                yield CallingWindow(contig, tuple(pending), previous_stop)
                previous_stop = pending[-1][1]
                pending = []
            pending.append((start, stop))
    if pending:
        yield CallingWindow(contig, tuple(pending), previous_stop)
