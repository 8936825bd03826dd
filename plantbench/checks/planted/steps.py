"""An artefact with known truth: how far a model leans on it, and which methods find it."""

from collections.abc import Sequence

import numpy as np

from plantbench.checks.explanations.methods import EDGES, heats_of, method_maps
from plantbench.checks.suspects.steps import OffPlant
from plantbench.core.evaluation import Measured
from plantbench.core.labels import Truth
from plantbench.core.predictor import Attributable, Predictor
from plantbench.core.settings import MethodOptions
from plantbench.core.view import Photo, Transform, View
from plantbench.data import artefacts
from plantbench.data.masks import plant_in
from plantbench.data.preprocess import at_most
from plantbench.engine.task import gpu_step
from plantbench.explain.scores import share_inside
from plantbench.stats.comparison import mean_over_groups
from plantbench.stats.metrics import auroc


class Reduced(Transform):
    """Planting is slow in a large photograph, so all of a trial's are reduced alike."""

    longest: int

    def apply(self, photo: Photo, row: int) -> Photo:
        return photo._replace(image=at_most(photo.image, self.longest))


class Artefact(Transform):
    kind: str
    affected: Sequence[bool]  # by row
    seeds: Sequence[int]

    @property
    def is_everywhere(self) -> bool:
        """Then no map can point to it."""
        return self.kind in artefacts.CUES

    def region(self, photo: Photo, row: int) -> np.ndarray:
        return artefacts.region(self.kind, plant_in(*photo), self.seeds[row])

    def planted_in(self, photo: Photo, row: int) -> np.ndarray:
        if self.is_everywhere:
            return artefacts.with_cue(photo.image, self.kind, self.seeds[row])
        return artefacts.painted(photo.image, self.kind, self.region(photo, row))

    def apply(self, photo: Photo, row: int) -> Photo:
        return photo._replace(image=self.planted_in(photo, row)) if self.affected[row] else photo


class Trial(Measured):
    """Its `lean` is the share of other classes' test images that the artefact draws to its own."""

    place = "planted"

    affected: int  # test images
    tested: int


def _shares_on_artefact(
    predictor: Attributable,
    clean: View,
    artefact: Artefact,
    index: np.ndarray,
    target: int,
    methods: MethodOptions,
) -> dict[str, float]:
    """Of each method's relevance."""
    inputs, regions = [], []
    for i in index:
        photo = clean.photo(i)
        inputs.append(predictor.prepare(artefact.planted_in(photo, i)))
        regions.append(predictor.prepared_mask(artefact.region(photo, i), inputs[-1].shape[:2]))
    maps = method_maps(predictor, np.array(inputs), np.full(len(index), target), methods)
    shares = [
        [share_inside(heat, region) for heat in heats_of(each, methods)]
        for each, region in zip(maps, regions, strict=True)
    ]
    means = dict(zip([*methods, EDGES], np.mean(shares, axis=0), strict=True))
    means["chance"] = np.mean(regions)
    return {f"on_artefact.{method}": share for method, share in means.items()}


@gpu_step
def planted_trial(
    predictor: Predictor,
    predicted: np.ndarray,
    examined: OffPlant | None,
    control: Predictor | None,
    clean: View,
    artefact: Artefact,
    target: int,
    truth: Truth,
    test: np.ndarray,
    methods: MethodOptions,
    explained: int,
) -> Trial:
    """The predictor was trained with the artefact in some images of the class `target`.

    Blur and its like push images to some class anyway, so what they do to a `control` is taken off.
    """
    tested, affected = np.flatnonzero(test), np.array(artefact.affected)
    is_other = truth.label[tested] != target
    others = tested[is_other]

    def named_when_marked(model: Predictor) -> np.ndarray:
        marked = (artefact.planted_in(clean.photo(i), i) for i in others)
        return (model.predict(marked).predicted == target).astype(float)

    drawn = named_when_marked(predictor) - (predicted[is_other] == target)
    if control is not None:
        as_they_are = control.predict(map(clean.image, others)).predicted == target
        drawn -= named_when_marked(control) - as_they_are
    lean = mean_over_groups(drawn, truth.group[others])
    figures = {"lean": lean.value, "lean_margin": lean.margin_of_hits}
    if examined is not None:
        figures["ranking_auroc"] = auroc(affected[examined.index], examined.suspicion())
        index = tested[affected[tested]][:explained]
        if isinstance(predictor, Attributable) and len(index):
            figures |= _shares_on_artefact(predictor, clean, artefact, index, target, methods)
    return Trial(affected=int(affected[tested].sum()), tested=len(tested), measures=figures)
