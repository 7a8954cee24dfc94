"""Variants side by side."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from matplotlib.figure import Figure

CHART_INCHES, LABEL_INCHES, ROW_INCHES = 2.9, 2.4, 0.42


def draw_comparison(charts: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """`charts` has each seed's value, by title and variant. A row shows them, and mean ± spread."""
    labels = list(next(iter(charts.values())))
    size = LABEL_INCHES + CHART_INCHES * len(charts), 1 + ROW_INCHES * len(labels)
    figure = Figure(size, layout='constrained')
    [row] = figure.subplots(1, len(charts), sharey=True, squeeze=False)
    for axes, (title, variants) in zip(row, charts.items(), strict=True):
        for place, values in enumerate(variants.values()):
            spread = stdev(values) if len(values) > 1 else None
            axes.errorbar(fmean(values), place, xerr=spread, fmt='o', color='C0', capsize=3)
            axes.plot(values, [place + 0.28] * len(values), '|', color='grey')
        axes.set_title(title, fontsize=11)
        axes.grid(alpha=0.3)
    row[0].set_yticks(range(len(labels)), labels)
    row[0].set_ylim(len(labels) - 0.4, -0.5)
    figure.supxlabel('Blue: mean ± standard deviation. Grey: each seed.', fontsize=9)
    return figure
