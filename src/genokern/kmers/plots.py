"""Plots of k-mer spectra and of somatic variants."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pandas import DataFrame

_DEFAULT_VALLEY_AND_PEAK = (0, 10)
_MARKER_AREA = 16


def plot_spectrum(
    counts: NDArray[np.uint64], distinct: NDArray[np.uint64], valley_and_peak: tuple[int, int] | None
) -> Figure:
    """Return linear and logarithmic plots of the number of `distinct` k-mers for each of `counts`.

    Erroneous k-mers far outnumber the others, so the linear axes are scaled to the counts of `valley_and_peak`.
    """
    figure = Figure(figsize=(10, 4), layout="constrained")
    linear_axes, log_axes = figure.subplots(1, 2)
    figure.suptitle(f"{int(counts @ distinct):,} k-mers, {distinct.sum():,} distinct")
    for axes in (linear_axes, log_axes):
        axes.set(xlabel="count", ylabel="distinct k-mers")
    if not len(counts):
        return figure
    valley, peak = valley_and_peak or _DEFAULT_VALLEY_AND_PEAK
    is_visible = counts <= 3 * peak
    linear_axes.bar(counts[is_visible], distinct[is_visible], width=1)
    linear_axes.set(xlim=(0, 3 * peak + 1), ylim=(0, 1.3 * distinct[counts > valley].max()))
    linear_axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    linear_axes.yaxis.set_major_formatter(EngFormatter())
    log_axes.loglog(counts, distinct, ".", markersize=4)
    return figure


def plot_variants(variants: "DataFrame") -> Figure:
    """Return a plot of QUAL against allele fraction, for the table `variants` from `SomaticVariants.to_frame`."""
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    is_passing = variants["filter"] == "PASS"
    groups = [*variants[is_passing].groupby("type"), ("filtered", variants[~is_passing])]
    for name, rows in groups:
        style: dict[str, Any] = {"color": "grey", "marker": "x"} if name == "filtered" else {}
        axes.scatter(rows["fraction"], rows["qual"], _MARKER_AREA, alpha=0.7, label=f"{name} ({len(rows):,})", **style)
    axes.set(xlabel="allele fraction in the tumour", ylabel="QUAL", xlim=(0, 1.02), ylim=(0, None))
    axes.set_title(f"{is_passing.sum():,} somatic variants pass")
    axes.legend()
    return figure
