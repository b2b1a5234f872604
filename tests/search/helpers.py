"""What the tests of genome search share."""

from pathlib import Path

from genokern.search.operations import SEARCH

METHODS = ["lookup", "filter"]
INDEX_KINDS = ["classic", "compact"]
COBS_INDEX_NAMES = ["classic.cobs_classic", "compact.cobs_compact", "compact_p1.cobs_compact"]


def write_documents(documents, directory="docs", first_number=0):
    """Write each of `documents`, a list of sequences, to `directory` as d0000.fa and so on. Return `directory`."""
    Path(directory).mkdir(exist_ok=True)
    for number, sequences in enumerate(documents, first_number):
        Path(directory, f"d{number:04}.fa").write_text("".join(f">r\n{sequence}\n" for sequence in sequences))
    return directory


def override_task_limits(monkeypatch, device, **limits):
    """Replace the fields `limits` of the search task limits of `device`."""
    implementation = SEARCH.get_implementation(device)
    task_limits = implementation.get_task_limits(None)._replace(**limits)
    monkeypatch.setattr(type(implementation), "get_task_limits", lambda self, workload: task_limits)
