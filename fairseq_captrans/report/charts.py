"""Where a chart's points and ticks lie in its picture."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fairseq_captrans.report.curves import Chart

LEFT, RIGHT, TOP, BOTTOM = 40, 290, 10, 140  # of the plot, in a picture of 300 by 172
MOST_TICKS = 5


@dataclass(frozen=True)
class Drawing:
    title: str
    lines: dict[str, list[tuple[float, float, str]]]  # each point's place and description
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    left: float = LEFT
    right: float = RIGHT


def draw(chart: Chart) -> Drawing:
    epochs, figures = zip(*(point for points in chart.lines.values() for point in points.items()), strict=True)
    x_ticks = _ticks(min(epochs), max(epochs), least_step=1)
    y_ticks = _ticks(min(figures), max(figures), least_step=0.01)

    def x(epoch: float) -> float:
        return _place(epoch, x_ticks, LEFT, RIGHT)

    def y(figure: float) -> float:
        return _place(figure, y_ticks, BOTTOM, TOP)

    lines = {
        label: [(x(epoch), y(figure), f"{label}, epoch {epoch}: {figure:g}") for epoch, figure in points.items()]
        for label, points in chart.lines.items()
    }
    return Drawing(chart.title, lines, {f"{at:g}": x(at) for at in x_ticks}, {f"{at:g}": y(at) for at in y_ticks})


def _ticks(low: float, high: float, *, least_step: float) -> list[float]:
    """Round numbers, from at most `low` to at least `high`."""
    wanted = max((high - low) / (MOST_TICKS - 1), least_step)
    power = 10.0 ** math.floor(math.log10(wanted))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= wanted)
    return [step * count for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _place(figure: float, ticks: list[float], start: float, end: float) -> float:
    share = (figure - ticks[0]) / (ticks[-1] - ticks[0]) if len(ticks) > 1 else 0.5
    return round(start + share * (end - start), 1)
