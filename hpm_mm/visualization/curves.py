"""A run's history as one picture."""

from collections.abc import Mapping

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

WATCHED = {'held_out': 'held-out images', 'training_images': 'training images'}
# Each chart's title, and the labels of its curves. {} stands for the images that were watched.
CHARTS = {
    'Reconstruction loss': {'{}/loss_rec': '{}, fixed masks', 'loss_rec': 'in training'},
    'Ranking of patch errors (Spearman)': {
        '{}/spearman': 'predicted, on {}',
        '{}/spearman_variance': 'by patch variance',
    },
    'k-NN top-1 (%)': {'accuracy/top1': ''},
    'Prediction loss': {'loss_pred': ''},
    'Hard share of the mask': {'hard_share': ''},
    "Teacher's momentum": {'teacher_momentum': ''},
    'Learning rate': {'lr': ''},
    'Gradient norm': {'grad_norm': ''},
    'Images per second': {'images_per_second': ''},
    'Share of time waiting for data': {'data_wait_share': ''},
}
FROM_ZERO = ('Gradient norm', 'Images per second', 'Share of time waiting for data')
COLUMNS, CHART_INCHES = 3, (4.0, 2.6)
MAX_MARKED_POINTS = 40


def draw_curves(curves: Mapping[str, Mapping[int, float]], epoch_length: int) -> Image.Image:
    """`curves` has values by name and iteration. A chart without any is left out."""
    charts = {title: lines for title in CHARTS if (lines := _lines(title, curves))}
    rows = max(-(-len(charts) // COLUMNS), 1)
    width, height = COLUMNS * CHART_INCHES[0], rows * CHART_INCHES[1]
    figure = Figure((width, height))
    # Fixed margins, since fitting them would double the time.
    figure.subplots_adjust(0.06, 0.5 / height, 0.985, 1 - 0.35 / height, wspace=0.25, hspace=0.5)
    for place, (title, lines) in enumerate(charts.items(), start=1):
        axes = figure.add_subplot(rows, COLUMNS, place)
        for label, curve in lines.items():
            steps = sorted(curve)
            marker = '.' if len(steps) <= MAX_MARKED_POINTS else ''
            epochs = [step / epoch_length for step in steps]
            axes.plot(epochs, [curve[step] for step in steps], marker=marker, label=label)
        axes.set_title(title, fontsize=11, y=1)
        axes.set_xlabel('epoch', labelpad=1)
        axes.set_xlim(left=0)
        axes.locator_params(nbins=5)
        axes.ticklabel_format(useOffset=False)
        axes.grid(alpha=0.3)
        if title in FROM_ZERO:
            axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        if any(lines):
            axes.legend(fontsize=8)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.frombytes('RGBA', canvas.get_width_height(), bytes(canvas.buffer_rgba()))


def _lines(title: str, curves: Mapping[str, Mapping[int, float]]) -> dict[str, Mapping[int, float]]:
    return {
        label.format(images): curves[name.format(group)]
        for name, label in CHARTS[title].items()
        for group, images in WATCHED.items()
        if name.format(group) in curves
    }
