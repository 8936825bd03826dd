"""Each set of maps together with its test."""

from typing import NamedTuple

import numpy as np

from plantbench.checks.saliency.steps import DecisionMaps, Photographs, Significance
from plantbench.core.results import DatasetResults
from plantbench.models.latent.selection import SelectedFactors

DECISIONS_TEST, FACTORS_TEST = "lrp_test", "factors_test"
LEAST_PLANT, MOST_PLANT = 0.1, 0.9  # of the image; else relevance can't be on the plant and off it


class Decisions(NamedTuple):
    """The explained test images of a network's best fold."""

    protocol: str
    model: str
    maps: DecisionMaps
    test: Significance
    images: Photographs
    judged: np.ndarray  # rightly classified and showing a plant; most relevance on it first


class TestedFactors(NamedTuple):
    protocol: str
    model: str
    selected: SelectedFactors
    test: Significance


def decisions(data: DatasetResults) -> Decisions | None:
    for protocol in data.protocols:
        tests = data.of(Significance, protocol, DECISIONS_TEST)
        photographs = data.of(Photographs, protocol)
        for model, maps in data.of(DecisionMaps, protocol).items():
            if model in tests and model in photographs:
                images = photographs[model]
                chance, right = (
                    images.on_plant_by_chance,
                    maps.predicted == data.labels.label[maps.index],
                )
                can_be_judged = right & (chance > LEAST_PLANT) & (chance < MOST_PLANT)
                order = np.argsort(chance - images.on_plant)
                judged = order[can_be_judged[order]]
                return Decisions(protocol, model, maps, tests[model], images, judged)
    return None


def distinct_factors(data: DatasetResults) -> list[TestedFactors]:
    """Each selection that differs from those before it."""
    first: dict[bytes, TestedFactors] = {}
    for protocol in data.protocols:
        tests = data.of(Significance, protocol, FACTORS_TEST)
        for model, selected in data.of(SelectedFactors, protocol).items():
            if model in tests:
                found = TestedFactors(protocol, model, selected, tests[model])
                first.setdefault(selected.maps.tobytes(), found)
    return list(first.values())
