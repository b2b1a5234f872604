"""The record of what a job filtered from its input and what it inferred about it."""

import logging
from dataclasses import dataclass, field

log = logging.getLogger(__name__)


@dataclass
class InputSummary:
    """What a job filtered out and what it inferred. Every result has one, as `input_summary`."""

    filtered: dict[str, dict[str, int]] = field(default_factory=dict)
    """Counts by unit and reason, such as `{"reads": {"duplicate": 12}}`. A reason with a count of 0 is absent."""
    inferred: dict[str, str] = field(default_factory=dict)
    """Descriptions by subject, such as `{"phenotype": "column T2D of study.psam"}`."""

    def add_filtered(self, unit: str, reason: str, count: int) -> None:
        """Add `count` items of `unit`, a plural noun, that were filtered for `reason`."""
        if count:
            counts_by_reason = self.filtered.setdefault(unit, {})
            counts_by_reason[reason] = counts_by_reason.get(reason, 0) + int(count)

    def merge(self, other: "InputSummary") -> None:
        """Add the counts and descriptions of `other` to this summary."""
        for unit, counts_by_reason in other.filtered.items():
            for reason, count in counts_by_reason.items():
                self.add_filtered(unit, reason, count)
        self.inferred.update(other.inferred)

    def format_reasons(self, unit: str) -> str:
        """Return the counts of `unit` as text, such as `duplicate: 12, unmapped: 3`."""
        return ", ".join(f"{reason}: {count:,}" for reason, count in self.filtered.get(unit, {}).items())

    def log_messages(self) -> None:
        """Log one line for all that was inferred and one for all that was filtered. Empty lines are omitted."""
        if self.inferred:
            log.info("Using %s", "; ".join(f"{subject}: {text}" for subject, text in self.inferred.items()))
        if self.filtered:
            clauses = [
                f"{sum(counts_by_reason.values()):,} {unit} ({self.format_reasons(unit)})"
                for unit, counts_by_reason in self.filtered.items()
            ]
            log.info("Filtered out %s", "; ".join(clauses))
