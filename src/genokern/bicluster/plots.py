"""Plots of blocks."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from genokern.bicluster.heat_map import BlockPlotData, sample_evenly

_MAX_PROFILE_COUNT = 60
_MAX_LABEL_COUNT = 40
_MAX_GENE_LABEL_LENGTH = 24
_MAX_CONDITION_LABEL_LENGTH = 16
_MIN_PRINTED_P_VALUE = 1e-300
_STYLES_BY_SIGN = {1: ("crimson", "positive genes"), -1: ("steelblue", "negative genes")}


def plot_blocks(blocks: Sequence[BlockPlotData]) -> Figure:
    """Return a figure with one row for each of `blocks`: a heat map, and the genes' expression profiles."""
    figure = Figure(figsize=(12, 3.4 * max(len(blocks), 1)), layout="constrained")
    if not blocks:
        figure.text(0.5, 0.5, "No blocks", ha="center")
        return figure
    axes_rows = figure.subplots(len(blocks), 2, squeeze=False)
    for block, (heat_map_axes, profile_axes) in zip(blocks, axes_rows, strict=True):
        scores = np.ma.masked_invalid(block.heat_map.scores.astype(np.float64))
        _plot_heat_map(figure, heat_map_axes, block, scores)
        _plot_profiles(profile_axes, block, scores)
        _label_conditions(heat_map_axes, block)
        _label_conditions(profile_axes, block)
    return figure


def _plot_heat_map(figure: Figure, axes: Axes, block: BlockPlotData, scores: np.ma.MaskedArray) -> None:
    figure.colorbar(axes.imshow(scores, cmap="RdBu_r", vmin=-3, vmax=3, aspect="auto", interpolation="nearest"))
    axes.set_title(f"{block.title}: {len(block.genes):,} genes x {block.condition_count:,} conditions", loc="left")
    labels = _format_labels([block.genes[index] for index in block.heat_map.member_indices], _MAX_GENE_LABEL_LENGTH)
    axes.set_yticks(range(len(labels)), labels, fontsize=6, parse_math=False)
    axes.set_ylabel("genes")


def _plot_profiles(axes: Axes, block: BlockPlotData, scores: np.ma.MaskedArray) -> None:
    sampled_rows = sample_evenly(len(scores), _MAX_PROFILE_COUNT)
    sampled_signs = block.signs[block.heat_map.member_indices[sampled_rows]]
    for sign, (color, label) in _STYLES_BY_SIGN.items():
        for index, row in enumerate(sampled_rows[sampled_signs == sign]):
            axes.plot(scores[row], color=color, alpha=0.35, linewidth=0.7, label=None if index else label)
    p_value_text = f"< {_MIN_PRINTED_P_VALUE}" if block.p_value < _MIN_PRINTED_P_VALUE else f"= {block.p_value:.2g}"
    axes.set_title(f"consistency {block.consistency:.2f}, p {p_value_text}", loc="left")
    axes.set_ylabel("standard score of the symbol" if block.heat_map.shows_symbols else "standard score")
    axes.legend(loc="upper right", fontsize=8)


def _label_conditions(axes: Axes, block: BlockPlotData) -> None:
    """Label the x axis of `axes`, and mark where the conditions of `block` end."""
    axes.axvline(block.heat_map.block_condition_count - 0.5, color="black", linewidth=1)
    labels = _format_labels(block.heat_map.conditions, _MAX_CONDITION_LABEL_LENGTH)
    axes.set_xticks(range(len(labels)), labels, fontsize=6, rotation=90, parse_math=False)
    axes.set_xlabel("conditions: the block's, then others")


def _format_labels(names: list[str], max_length: int) -> list[str]:
    """Return `names` truncated and without control characters, which SVG forbids, or no labels if they do not fit."""
    if len(names) > _MAX_LABEL_COUNT:
        return []
    return ["".join(character if character.isprintable() else " " for character in name[:max_length]) for name in names]
