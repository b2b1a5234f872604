"""Figures of variant calls."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray


def plot_allele_balance(
    depths: NDArray[np.integer], reference_depths: NDArray[np.integer], is_snp: NDArray[np.bool_]
) -> Figure:
    """Return a scatter plot of each call's variant allele fraction against its depth.

    `depths` counts the informative reads of each call, and `reference_depths` those of its REF allele. `is_snp`
    separates SNPs from indels. Heterozygotes are expected near 0.5, and homozygotes at 1.
    """
    figure = Figure(figsize=(7, 5), layout="constrained")
    axes = figure.subplots()
    fractions = 1 - reference_depths / np.maximum(depths, 1)
    for mask, name, marker in ((is_snp, "SNPs", "o"), (~is_snp, "indels", "^")):
        axes.scatter(depths[mask], fractions[mask], s=14, alpha=0.5, marker=marker, label=f"{mask.sum():,} {name}")
    axes.set(xlabel="informative reads", ylabel="variant allele fraction", ylim=(0, 1.03), xlim=(0, None))
    axes.legend(loc="lower right")
    return figure
