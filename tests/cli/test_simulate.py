"""`genokern simulate` exposes each engine's simulator with that function's defaults."""

import functools
import inspect
from pathlib import Path

import pytest
from cyclopts import App

import genokern
from genokern.cli import run_command, simulate

ENGINES = ["bicluster", "calling", "epistasis", "kmers", "pairhmm", "search"]


def record_simulator_calls(monkeypatch, engine_name):
    """Replace the simulator of `engine_name`, and return the list to which it appends its arguments."""
    calls = []
    engine = getattr(genokern, engine_name)
    replacement = functools.wraps(engine.simulate)(lambda path, **options: calls.append((path, options)))
    monkeypatch.setattr(engine, "simulate", replacement)
    return calls


@pytest.mark.parametrize("engine_name", ENGINES)
def test_help_shows_every_option_with_its_default(engine_name, capsys):
    assert run_command(["simulate", engine_name, "--help"]) == 0
    help_text = " ".join(capsys.readouterr().out.replace("\u2502", " ").split())
    _, *options = inspect.signature(getattr(genokern, engine_name).simulate).parameters.values()
    for option in options:
        _, flag, description = help_text.partition(f" --{option.name.replace('_', '-')} ")
        assert flag
        assert option.default is None or f"[default: {option.default}]" in description


@pytest.mark.parametrize(
    ("engine_name", "flags", "expected"),
    [
        *((engine_name, [], {}) for engine_name in ENGINES),
        ("epistasis", ["--maf", "0.1", "0.2", "--seed", "7"], {"maf": (0.1, 0.2), "seed": 7}),
        ("pairhmm", ["--distinct-starts"], {"distinct_starts": True}),
        ("kmers", ["--genome", "5000"], {"genome": 5000}),
        ("kmers", ["--genome", "1.5"], {"genome": "1.5"}),
    ],
)
def test_command_passes_only_explicit_options(monkeypatch, engine_name, flags, expected):
    calls = record_simulator_calls(monkeypatch, engine_name)
    # The application caches its commands, so this creates one for the replaced simulator.
    command = getattr(simulate, engine_name)
    App(default_command=command, result_action="return_value")(["output", *flags], exit_on_error=False)
    assert calls == [(Path("output"), expected)]
