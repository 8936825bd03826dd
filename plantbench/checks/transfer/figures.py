"""Each model's usual score beside its transferred one."""

from matplotlib.figure import Figure

from plantbench.core.results import DatasetResults
from plantbench.report.drawing import GREEN, INK, MUTED, panels


def beside_the_usual(data: DatasetResults, protocol: str) -> Figure:
    main, models = data.protocols[0], data.ranking(protocol)
    figure, (panel,) = panels(1, 1.2 + 0.4 * len(models))
    where = data.conditions(protocol)
    kinds = [
        (main, "The usual test", MUTED, -0.14),
        (protocol, where[0].upper() + where[1:], GREEN, 0.14),
    ]
    for each, title, colour, shift in kinds:
        for place, model in enumerate(models):
            if model in data.ranking(each):
                score = data.outcomes(each, model, balanced=True).score
                low, high = score.bounds()
                panel.hlines(place + shift, 100 * low, 100 * high, color=colour)
                panel.plot(100 * score.value, place + shift, "o", color=colour)
        panel.plot([], "o", color=colour, label=title)
    chance = 100 * data.outcomes(protocol, models[0]).chance
    panel.axvline(chance, color=INK, linewidth=1, linestyle="--", label="Chance there")
    panel.set_yticks(range(len(models)), map(data.title, models))
    panel.set(xlabel="Balanced accuracy (%)", xlim=(0, 101), ylim=(len(models) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
