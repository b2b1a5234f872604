"""Plot the single-core speed-ups of the README's table as docs/speed.png."""

import re
from pathlib import Path

from matplotlib.figure import Figure

REPOSITORY = Path(__file__).parents[1]
# It captures a row's job, its speed-up and its baseline tool.
TABLE_ROW = re.compile(r"^\| ([^,|]+)[^|]*\|[^|]* ([\d.]+)x (\w+) \|", re.MULTILINE)
TICKS = [1, 2, 5, 10, 20, 50, 100]


def main() -> None:
    rows = TABLE_ROW.findall((REPOSITORY / "README.md").read_text())
    jobs, speedups, baselines = zip(*reversed(rows), strict=True)
    figure = Figure(figsize=(7.5, 2.9), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(jobs, [float(speedup) - 1 for speedup in speedups], 0.65, left=1, color="#3b6ea5")
    labels = [f"{speedup}x {baseline}" for speedup, baseline in zip(speedups, baselines, strict=True)]
    axes.bar_label(bars, labels, padding=4)
    axes.set(xscale="log", xlim=(1, 120), xlabel="speed-up over the baseline tool, on one core")
    axes.set_xticks(TICKS, map(str, TICKS))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(REPOSITORY / "docs" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
