"""Factors learned without labels, then the first paper's selection and a classifier."""

from functools import cached_property
from typing import Any

from plantbench.engine.task import Field, Task
from plantbench.steps import classify, concepts, features
from plantbench.steps.fitted import restorable
from plantbench.studies.published import recognise
from plantbench.studies.recipes.recipe import Part, Recipe
from plantbench.studies.recipes.vgg import BLOCK5_SECONDS, OnTrunk
from plantbench.studies.settings import Protocol

DECODER_SECONDS = 0.07  # for one image at full size
SVM_BUDGETS = ("svm.random_trials", "svm.guided_trials")


class Factors(Recipe):
    def extraction(self, part: Part) -> Task:
        """Gives `features` for all images, and their `relevance` or None."""
        raise NotImplementedError

    def classification(self, name: str, part: Part, values: Field) -> Task:
        raise NotImplementedError

    def fit(self, part: Part) -> Task:
        return self.classification(self.name(part), part, self.extraction(part)["features"])

    def selection(self, protocol: Protocol) -> dict[str, Any]:
        published = recognise(self.graph.dataset) if protocol.published_choices else None
        return {
            "keep_first": published.relevance_cut if published else None,
            "alpha": self.s.selection.alpha,
            "engine": protocol.engine,
        }


class PixelFactors(Factors):
    uses_pixels = True

    def extractor(self, name: str, size: Any, seed: int, **sides: Any) -> Task:
        raise NotImplementedError

    def extractor_again(self, part: Part) -> dict[str, Any]:
        raise NotImplementedError

    @cached_property
    def searches(self) -> list[Task]:
        """The label-free choices of size, on all images. The last holds the chosen model."""
        raise NotImplementedError

    def search(self, varied: str, grid: list[int], rule: Any, runs: int = 1, **fixed: Any) -> Task:
        home = f"models/{self.model}/{varied}"
        candidates = [
            self.extractor(
                f"{home}/{value}" + (f"/run{run}" if runs > 1 else ""),
                {**fixed, varied: value},
                self.graph.seed(self.model, "search", run),
            )
            for value in grid
            for run in range(runs)
        ]
        return self.graph.task(features.pick, home, candidates=candidates, varied=varied, rule=rule)

    def size(self) -> Any:
        return self.searches[-1]["size"]

    def extraction(self, part: Part) -> Task:
        if part.protocol.extract_on_all:
            return self.searches[-1]
        return self.extractor(
            self.name(part, "features"), self.size(), self.seed(part), **part.sides
        )

    def classification(self, name: str, part: Part, values: Field) -> Task:
        s, protocol = self.s, part.protocol
        return self.graph.task(
            classify.svm,
            name,
            1.5 * (self.graph.n / 700) ** 2,
            features=values,
            relevance=self.extraction(part)["relevance"],
            **self.labelled(part),
            selection=self.selection(protocol),
            select_on_all=protocol.select_on_all,
            inner_folds=None if protocol.tune_on_test else s.svm.inner_folds,
            published_choices=protocol.published_choices,
            trials=[s.svm.random_trials, s.svm.guided_trials],
            seed=self.graph.seed("svm", *part.coordinates),
        )

    def classifier(self, part: Part) -> dict[str, Any]:
        return restorable(
            classify.FactorSVM,
            side=self.graph.pixels["side"],
            colour=self.s.images.colour,
            extractor=self.extractor_again(part),
            features=self.extraction(part)["features"],
            fitted=self.fit(part)["fitted"],
            label=self.graph.label,
            **part.sides,
            seed=self.graph.seed("svm", *part.coordinates),
        )


class PCA(PixelFactors):
    budgets, tables = SVM_BUDGETS, ("pca",)

    def size(self) -> Any:
        return {"n_components": self.s.pca.components}

    def extractor(self, name: str, size: Any, seed: int, **sides: Any) -> Task:
        return self.graph.task(
            features.pca, name, 1, pixels=self.graph.pixels["pixels"], size=size, **sides
        )

    @cached_property
    def searches(self) -> list[Task]:
        return [self.extractor("models/pca", self.size(), 0)]

    def extractor_again(self, part: Part) -> dict[str, Any]:
        return restorable(
            features.pca_again, pixels=self.graph.pixels["pixels"], size=self.size(), **part.sides
        )


class GPLVM(PixelFactors):
    budgets = (*SVM_BUDGETS, "gplvm.inducing", "gplvm.dimensions", "gplvm.max_iter")
    tables = ("gplvm",)

    def extractor(self, name: str, size: Any, seed: int, **sides: Any) -> Task:
        s, slowness = self.s.gplvm, 1 if self.s.gplvm.fitter == "fast" else 100
        return self.graph.task(
            features.gplvm,
            name,
            slowness * (1 + self.graph.n * max(s.inducing) ** 2 * 4e-7),
            pixels=self.graph.pixels["pixels"],
            size=size,
            **sides,
            options=s.model_dump(include={"fitter", "max_iter"}),
            seed=seed,
        )

    @cached_property
    def searches(self) -> list[Task]:
        s, pixels = self.s.gplvm, self.graph.pixels["pixels"]
        guess = self.graph.task(
            features.pca_guess, "models/gplvm/guess", 1, pixels=pixels, share=s.pca_share
        )
        points = self.search(
            "n_inducing", s.inducing, s.inducing_share, n_components=guess["n_components"]
        )
        return [
            points,
            self.search("n_components", s.dimensions, "highest", n_inducing=points["n_inducing"]),
        ]

    def extractor_again(self, part: Part) -> dict[str, Any]:
        pixels = self.graph.pixels["pixels"]
        return restorable(
            features.gplvm_again, pixels=pixels, fit=self.extraction(part), **part.sides
        )


class Autoencoder(OnTrunk, PixelFactors):
    budgets = (
        *SVM_BUDGETS,
        "cae.code_sizes",
        "cae.runs",
        "cae.epochs",
        "cae.decoder_width",
        "networks.width",
    )
    tables = ("cae", "networks")

    def extractor(self, name: str, size: Any, seed: int, **sides: Any) -> Task:
        s = self.s
        each = BLOCK5_SECONDS * s.networks.width**2 + DECODER_SECONDS * s.cae.decoder_width**2
        options = s.cae.model_dump(include={"epochs", "decoder_width", "learning_rate"})
        return self.graph.task(
            features.autoencoder,
            name,
            self.seconds(s.cae.epochs * (each + 0.002)),
            pixels=self.graph.pixels["pixels"],
            size=size,
            **sides,
            encoded=self.trunk("plain", None)["encoded"],
            backbone=self.backbone,
            options={**options, "batch_size": s.networks.batch_size},
            seed=seed,
        )

    @cached_property
    def searches(self) -> list[Task]:
        return [self.search("code_size", self.s.cae.code_sizes, "lowest", self.s.cae.runs)]

    def extractor_again(self, part: Part) -> dict[str, Any]:
        return restorable(
            features.autoencoder_again, backbone=self.backbone, fit=self.extraction(part)
        )


class Combined(PixelFactors):
    """The paper's own next step: both kinds of feature side by side."""

    budgets = (*GPLVM.budgets, *Autoencoder.budgets)
    tables, trains_a_network = (*GPLVM.tables, *Autoencoder.tables), True

    @property
    def both(self) -> list[Any]:
        return [self.graph.recipe("gplvm"), self.graph.recipe("cae")]

    def pretrained(self) -> list[str]:
        return ["vgg16"]

    def selection(self, protocol: Protocol) -> dict[str, Any]:
        return super().selection(protocol) | {"keep_first": None}

    def extraction(self, part: Part) -> Task:
        tasks = [recipe.extraction(part) for recipe in self.both]
        parts = [{name: task[name] for name in ("features", "relevance")} for task in tasks]
        return self.graph.task(features.combine, self.name(part, "features"), parts=parts)

    def extractor_again(self, part: Part) -> dict[str, Any]:
        parts = [recipe.extractor_again(part) for recipe in self.both]
        return restorable(features.combined_again, parts=parts, kept=self.extraction(part)["kept"])


class Concepts(Factors):
    tables = ("concepts",)

    def pretrained(self) -> list[str]:
        return ["densenet121"]

    @cached_property
    def factory(self) -> dict[str, Any]:
        shape = self.graph.shape(self.s.concepts.size)
        return self.built_in("networks.zoo:densenet121_maps", shape, "densenet121")

    @cached_property
    def maps(self) -> list[Task]:
        return self.extracted("concepts", self.factory, 1e-6)

    def extraction(self, part: Part) -> Task:
        part = self.graph.everything if part.protocol.extract_on_all else part
        return self.graph.task(
            concepts.concepts,
            self.name(part, "features"),
            2 + self.graph.n * 0.003,
            maps=self.maps,
            count=self.s.concepts.count,
            **part.sides,
            seed=self.seed(part),
        )

    def classification(self, name: str, part: Part, values: Field) -> Task:
        return self.graph.task(
            concepts.logistic,
            name,
            0.5,
            features=values,
            **self.labelled(part),
            selection=self.selection(part.protocol),
            select_on_all=part.protocol.select_on_all,
            seed=self.seed(part),
        )

    def classifier(self, part: Part) -> dict[str, Any]:
        learned, pad = self.extraction(part)["concepts"], self.s.images.pad
        return restorable(
            concepts.Concepts, factory=self.factory, pad=pad, learned=learned, fit=self.fit(part)
        )

    def pictures(self) -> Task:
        everything = self.graph.everything
        return self.graph.task(
            concepts.concept_pictures,
            "models/concepts/pictures",
            2,
            maps=self.maps,
            images=self.graph.images(self.factory["shape"]),
            learned=self.extraction(everything),
            fit=self.fit(everything),
            label=self.graph.label,
        )
