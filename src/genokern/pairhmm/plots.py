"""Plots of likelihoods."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

_MIN_RELATIVE_LOG10 = -15


def plot_heat_map(matrix: NDArray[np.float64], read_count: int) -> Figure:
    """Return a heat map of each row of `matrix` relative to its maximum. The rows are the first of `read_count`."""
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="haplotype", ylabel="reads, grouped by their best haplotype", yticks=[])
    prefix = f"The first {len(matrix):,} of " if len(matrix) < read_count else ""
    axes.set_title(f"{prefix}{read_count:,} reads under {matrix.shape[1]:,} haplotypes")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if matrix.size:
        finite_values = np.nan_to_num(matrix, neginf=-1e300)
        row_order = np.argsort(finite_values.argmax(axis=1), kind="stable")
        relative_values = (finite_values - finite_values.max(axis=1, keepdims=True)).clip(_MIN_RELATIVE_LOG10)
        image = axes.imshow(
            relative_values[row_order], vmin=_MIN_RELATIVE_LOG10, vmax=0, aspect="auto", interpolation="nearest"
        )
        figure.colorbar(image, label=r"$\log_{10}$ likelihood, less the read's best", extend="min")
    return figure
