"""A comparison's table, plot and final numbers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from hpm_mm.apis.comparing.runs import Result
from hpm_mm.apis.comparing.variants import VARIANTS
from hpm_mm.visualization.comparison import draw_comparison

TABLE_NAME, PLOT_NAME = 'comparison.md', 'comparison.png'
# By a result's keys: the heading, and the digits shown.
COLUMNS = dict(
    epochs=('Epochs', 0),
    seconds=('Wall time (s)', 0),
    knn=('k-NN (%)', 1),
    probe=('Linear probe (%)', 1),
)

Results = Mapping[str, Sequence[Result]]  # by variant, one for each finished seed


def write_report(results: Results, work_dir: Path) -> str:
    """Returns the table."""
    rows = [
        ['Variant', 'Seeds', *(heading for heading, _ in COLUMNS.values())],
        ['---'] * (2 + len(COLUMNS)),
        *(
            [VARIANTS[name].label, str(len(runs)), *(_cell(runs, key) for key in COLUMNS)]
            for name, runs in results.items()
        ),
    ]
    table = ''.join(f'| {" | ".join(row)} |\n' for row in rows)
    table += '\nMean ± standard deviation over the seeds.\n'
    (work_dir / TABLE_NAME).write_text(table, encoding='utf-8')
    charts = {
        COLUMNS[key][0]: {
            VARIANTS[name].label: [run[key] for run in runs] for name, runs in results.items()
        }
        for key in ('knn', 'probe', 'seconds')
    }
    draw_comparison(charts).savefig(work_dir / PLOT_NAME)
    return table


def means(results: Results) -> dict[str, float]:
    return {
        f'{name}/{key}': fmean(run[key] for run in runs)
        for name, runs in results.items()
        for key in COLUMNS
    }


def _cell(runs: Sequence[Result], key: str) -> str:
    values, digits = [run[key] for run in runs], COLUMNS[key][1]
    if len(set(values)) == 1:
        return f'{values[0]:.{digits}f}'
    if key == 'epochs':
        return f'{min(values)} to {max(values)}'
    return f'{fmean(values):.{digits}f} ± {stdev(values):.{digits}f}'
