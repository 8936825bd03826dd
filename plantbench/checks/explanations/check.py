"""The second paper's test of explanation methods, and its galleries."""

import math
from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from plantbench.checks.explanations.methods import EDGES, TITLES
from plantbench.checks.explanations.scoring import LESION, RANDOMISED, Portion, attributions
from plantbench.checks.explanations.summary import MethodScores, explanation_scores
from plantbench.checks.explanations.verdict import MOST_RANDOMISED_CORRELATION, failures, region_of
from plantbench.core.blocks import Block, Heading, NamedTable, Paragraph, Plot, Table
from plantbench.core.check import Check
from plantbench.core.experiment import Experiment
from plantbench.core.results import DatasetResults
from plantbench.core.words import Citation, listed, percent
from plantbench.engine.task import Task
from plantbench.models.fine_tuned.base import Network
from plantbench.models.own.trained import BlackBox

IMAGES_PER_TASK = 20
PASSES = 250  # through the network, roughly, for all the methods on one image
SCORE_TITLES = ("On lesion", "On leaf", "Pointing", "Deletion", "Randomised")
GALLERIES = {
    "right-well-explained": "Right, and well explained",
    "right-poorly-explained": "Right, but poorly explained",
    "wrong-well-explained": "Wrong, yet well explained",
}
LEGEND = Markup(
    "All are means over held-out images. <b>On lesion</b> and <b>on leaf</b>: the share of "
    "relevance there. <b>Pointing</b>: how often the highest pixel is on a lesion. "
    "<b>Deletion</b>: the fall in the class's probability when the top 2 to 20% of the image is "
    "painted over; chance is a random order. <b>Randomised</b>: the rank correlation with the map "
    f"of a network whose weights are shuffled; above {MOST_RANDOMISED_CORRELATION}, a method shows "
    "the image more than the model. To be trusted, a method must pass that check, beat chance "
    "beyond its 95% interval on the lesion and in deletion, and beat the edge detector on the "
    "lesion just as clearly. Without lesion masks, deletion stands in for both."
)
ADEBAYO = Citation(
    "Adebayo et al. 2018", "Adebayo J, et al. (2018). Sanity checks for saliency maps. NeurIPS."
)


def _task(model: Network) -> Task[MethodScores]:
    graph, settings, parts = model.graph, model.job.explain, []
    in_a_fold = math.ceil(min(settings.images, graph.n_images) / (IMAGES_PER_TASK * graph.n_folds))
    count = math.ceil(settings.images / (in_a_fold * graph.n_folds))
    randomised = math.ceil(settings.randomised / (in_a_fold * graph.n_folds))
    for fold in graph.folds():
        for number in range(in_a_fold):
            path = fold.path(model.name, "attributions", str(number))
            part = graph.task(attributions, path, 15 + count * PASSES * model.image_seconds)(
                model.predictor(fold),
                model.fit(fold).result.predicted,
                graph.view,
                graph.truth.label,
                fold.split.test,
                Portion(number, in_a_fold, count, randomised),
                settings.options(),
                graph.seed("explain", *fold.coordinates),
            )
            parts.append(part.result)
    return model.finding(explanation_scores, 2)(parts, settings.methods, graph.truth)


def _most_on_region(found: MethodScores, methods: list[str]) -> str:
    region = region_of(found)
    shares = dict(zip(found.method.tolist(), found.mean[region], strict=True))
    best, has_lesions = max(methods, key=lambda method: shares[method]), region == LESION
    sentence = (
        f"{TITLES[best]} puts the most relevance on the {'lesion' if has_lesions else 'leaf'}: "
        f"{shares[best]:.0%}, which is {shares[best] / max(found.chance[region], 1e-9):.1f} times "
        f"chance, over {found.images[region]} held-out images. An edge detector puts "
        f"{shares[EDGES]:.0%} there."
    )
    return sentence if has_lesions else f"{sentence} There are no lesion masks to score against."


def _table(found: MethodScores) -> Table:
    shown, methods = np.flatnonzero(found.images), found.method.tolist()

    def cells(values: np.ndarray) -> list[str]:
        return [f"{values[s]:.2f}" if s == RANDOMISED else percent(values[s]) for s in shown]

    verdicts = {method: ", ".join(failed) or "trust" for method, failed in failures(found).items()}
    for method in methods:
        verdicts.setdefault(method, "" if method == EDGES else "can't be used on this network")
    rows = [
        [TITLES[method], *cells(found.mean[:, methods.index(method)]), verdict]
        for method, verdict in verdicts.items()
    ]
    rows += [["Chance", *cells(found.chance), ""], ["Images", *map(str, found.images[shown]), ""]]
    return Table(["Method", *(SCORE_TITLES[score] for score in shown), "Verdict"], rows)


class Explanations(Check):
    name = "explanations"
    citations = (ADEBAYO,)

    def tasks(self, experiment: Experiment) -> Iterator[Task[MethodScores]]:
        return map(_task, experiment.of_kind(Network))

    def findings(self, data: DatasetResults) -> Iterator[str]:
        for model, found in data.main(MethodScores).items():
            failed, title = failures(found), data.title(model)
            if trusted := [TITLES[method] for method in failed if not failed[method]]:
                yield (
                    f"To explain {title} here, trust {listed(trusted)}: no other method passes "
                    "every check."
                )
            elif found.beats_edges is None:
                yield f"It is unknown which maps of {title} to trust. Run the study again to tell."
            else:
                yield f"No method passes every check for {title}: take its maps as hypotheses."
            if failed:
                yield _most_on_region(found, list(failed))
        for model, kind in data.kinds.items():
            if issubclass(kind, BlackBox) and not issubclass(kind, Network):
                yield (
                    f"{model} gives no gradients, so no method was tested on it. The audit maps it "
                    "by occlusion."
                )

    def section(self, data: DatasetResults) -> Iterator[Block]:
        from plantbench.checks.explanations import figures

        for model, found in data.main(MethodScores).items():
            legend = LEGEND
            if (error := found.measures.get("worst_completeness_error")) is not None:
                legend += f" Integrated gradients missed completeness by at most {error:.1%}."
            yield Heading(f"Which explanations of {data.title(model)} can be trusted?")
            yield NamedTable(f"explanations-{model}", _table(found))
            yield Paragraph(legend)
            yield Plot(
                f"agreement-{model}",
                figures.agreement(found),
                "Agreement between the methods",
                "The mean rank correlation of their maps. LRP-z and input × gradient are one "
                "quantity on a ReLU network, so their agreement is left out.",
            )
            for gallery, (name, title) in enumerate(GALLERIES.items()):
                yield Plot(
                    f"{name}-{model}",
                    figures.gallery(data, found, gallery),
                    title,
                    "Judged by the typical method's relevance on the lesion, or without lesion "
                    "masks on the leaf. Bright is more; the leaf is outlined in white, and lesions "
                    "in blue.",
                    number=4 + gallery,
                )

    def methods(self, data: DatasetResults) -> Iterator[str]:
        for model, found in data.main(MethodScores).items():
            yield (
                f"For {data.title(model)}, {len(failures(found))} attribution methods "
                f"were scored on {found.images.max()} held-out images by where their relevance "
                f"lay, by deletion, and by weight randomisation ({ADEBAYO})."
            )
