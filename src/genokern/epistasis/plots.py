"""Plots of epistasis results."""

import itertools
from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from genokern.epistasis.genome_layout import GenomeLayout

_BINS_PER_AXIS = 250
_MAX_CHROMOSOME_LABEL_LENGTH = 8
_MAX_VARIANT_LABEL_LENGTH = 30
# Smaller cells have noisy case fractions, so they do not determine the color range.
_MIN_SCALING_SAMPLE_COUNT = 10
_MIN_COLOR_RADIUS = 0.05


def plot_hit_map(
    hit_batches: Iterable[tuple[NDArray[np.int64], NDArray[np.float64]]],
    layout: GenomeLayout,
    *,
    title: str,
    score_label: str,
    highlight_threshold: float,
    highlight_label: str,
) -> Figure:
    """Return a scatter plot on `layout` of the best hit in each bin of a grid.

    Each of `hit_batches` is members and scores. Scores above `highlight_threshold` are circled.
    """
    best_scores = np.full(_BINS_PER_AXIS**2, -np.inf)
    best_x = np.zeros(_BINS_PER_AXIS**2)
    best_y = np.zeros(_BINS_PER_AXIS**2)
    for members, scores in hit_batches:
        for x, y in itertools.combinations(np.sort(layout.coordinates[members], axis=1).T, 2):
            bins = (x * _BINS_PER_AXIS).astype(np.int64) * _BINS_PER_AXIS + (y * _BINS_PER_AXIS).astype(np.int64)
            np.maximum.at(best_scores, bins, scores)
            is_best = scores == best_scores[bins]
            best_x[bins[is_best]] = x[is_best]
            best_y[bins[is_best]] = y[is_best]
    # The best hits are drawn last, on top of the others.
    occupied_bins = np.argsort(best_scores)[np.count_nonzero(best_scores == -np.inf) :]
    highlighted_bins = occupied_bins[best_scores[occupied_bins] > highlight_threshold]

    figure = Figure(figsize=(7.5, 6.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    points = axes.scatter(
        best_x[occupied_bins], best_y[occupied_bins], c=best_scores[occupied_bins], s=14, cmap="viridis_r"
    )
    figure.colorbar(points, label=score_label, shrink=0.8)
    if len(highlighted_bins):
        axes.scatter(
            best_x[highlighted_bins],
            best_y[highlighted_bins],
            s=90,
            facecolors="none",
            edgecolors="crimson",
            label=highlight_label,
        )
        axes.legend(loc="lower right")
    if layout.chromosomes:
        tick_labels = [_format_label(name, _MAX_CHROMOSOME_LABEL_LENGTH) for name in layout.chromosomes]
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks((layout.edges[:-1] + layout.edges[1:]) / 2, tick_labels, fontsize=7, parse_math=False)
            axis.set_ticks(layout.edges, minor=True)
    axes.tick_params(length=0)
    axes.grid(which="minor", color="0.92")
    axes.set(
        xlabel="chromosome", ylabel="chromosome", title=title, xlim=(0, 1), ylim=(0, 1), aspect="equal", axisbelow=True
    )
    return figure


def plot_genotype_table(table: NDArray[np.int64], variant_names: list[str]) -> Figure:
    """Return a plot of `table`, which is [class, dosage of each of `variant_names`], colored by the case fraction.

    A triple has one panel for each dosage of its third variant. Without names, the plot says that there is no hit.
    """
    is_triple = len(variant_names) == 3
    figure = Figure(figsize=(13 if is_triple else 5.5, 4.4), layout="constrained")
    if not variant_names:
        figure.text(0.5, 0.5, "No hits", ha="center")
        return figure
    labels = [_format_label(name, _MAX_VARIANT_LABEL_LENGTH) for name in variant_names]
    panels = np.moveaxis(table.reshape(2, 3, 3, -1), -1, 0)
    sample_counts = panels.sum(axis=1)
    overall_fraction = table[1].sum() / max(table.sum(), 1)
    case_fractions = np.ma.array(panels[:, 1] / np.maximum(sample_counts, 1), mask=sample_counts == 0)
    deviations = np.abs(case_fractions - overall_fraction)[sample_counts >= _MIN_SCALING_SAMPLE_COUNT]
    color_radius = max(deviations.filled(0).max(initial=0), _MIN_COLOR_RADIUS)
    panel_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for dosage, (axes, (control_counts, case_counts)) in enumerate(zip(panel_axes, panels, strict=True)):
        image = axes.imshow(
            case_fractions[dosage],
            cmap="coolwarm",
            vmin=overall_fraction - color_radius,
            vmax=overall_fraction + color_radius,
        )
        for row, column in np.ndindex(3, 3):
            text = f"{case_counts[row, column]:,} cases\n{control_counts[row, column]:,} controls"
            axes.text(column, row, text, ha="center", va="center", fontsize=8)
        axes.set(xticks=range(3), yticks=range(3))
        axes.set_ylabel(f"minor alleles of {labels[0]}", parse_math=False)
        axes.set_xlabel(f"minor alleles of {labels[1]}", parse_math=False)
        axes.set_title(f"{dosage} of {labels[2]}" if is_triple else "", parse_math=False)
    figure.colorbar(image, ax=panel_axes, label="fraction of cases", shrink=0.8)
    return figure


def _format_label(name: str, max_length: int) -> str:
    """Return the first `max_length` characters of `name` without control characters, which are invalid in SVG."""
    return "".join(character if character.isprintable() else " " for character in name[:max_length])
