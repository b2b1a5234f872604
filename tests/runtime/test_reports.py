import json
from pathlib import Path

import genokern
from genokern.cli import run_command
from genokern.runtime import energy


def test_report_has_consistent_times_and_renders_as_escaped_html(inputs, device, monkeypatch):
    monkeypatch.setattr(energy, "_POWERCAP_DIRECTORY", Path("absent"))
    name = "<b>&.json"
    assert (
        run_command(["epistasis", "pairs", str(inputs / "study"), "--device", device, "--report", name, "-o", "out"])
        == 0
    )
    report = json.loads(Path(name).read_text())
    assert report["jobs"][0]["job"] == "epistasis pairs"
    assert report["devices"][0]["name"].startswith(device)
    assert report["throughput"][0]["amount"] == 1500 * 1499 // 2
    assert 0 < report["throughput"][0]["kernel_seconds"] <= report["throughput"][0]["seconds"]
    assert report["joules"]["cpu"] is None
    assert report["joules"]["total"] is None
    transfer_phases = [] if device == "cpu" else ["upload", "download"]
    for phase in ("read", "kernel", "merge", "write", *transfer_phases):
        times = report["stages"][phase]
        assert 0 < times["active_seconds"] <= times["busy_seconds"] + 1e-9
        assert times["active_seconds"] + times["waiting_seconds"] <= report["seconds"] + 1e-3
    assert run_command(["report", name, "-o", "page.html"]) == 0
    page = Path("page.html").read_text()
    assert "&lt;b&gt;&amp;.json" in page
    assert "<b>" not in page
    assert run_command(["report", "out"]) == 1


def test_cpu_energy_is_correct_when_its_counter_wraps_around(monkeypatch):
    zone = Path("intel-rapl:0")
    zone.mkdir()
    for name, text in {"name": "package-0", "energy_uj": "9000000", "max_energy_range_uj": "9999999"}.items():
        (zone / name).write_text(text)
    monkeypatch.setattr(energy, "_POWERCAP_DIRECTORY", Path.cwd())
    with genokern.recording("run.json"):
        (zone / "energy_uj").write_text("2000000")
    assert json.loads(Path("run.json").read_text())["joules"] == {"cpu": 3, "gpu": None, "total": 3}


def test_compressed_report_is_readable():
    with genokern.recording("run.json.gz"):
        pass
    assert run_command(["report", "run.json.gz", "-o", "page.html"]) == 0
    assert "run.json.gz" in Path("page.html").read_text()
