"""The study's tasks for one data set."""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any

from plantbench.data.dataset import Dataset
from plantbench.engine.task import Task, Unkeyed, seed_for
from plantbench.models import weights
from plantbench.steps import classify, cnn, data, evaluate, explain, features
from plantbench.studies.factors.published import recognise
from plantbench.studies.factors.settings import FactorsSettings, Protocol

# Rough seconds on one core for one image at full size.
TRUNK_SECONDS, BLOCK5_SECONDS, DECODER_SECONDS = 0.02, 0.008, 0.07


class Graph:
    def __init__(self, settings: FactorsSettings, dataset: Dataset, name: str) -> None:
        self.s, self.dataset, self.name = settings, dataset, name
        self.n, self.path = len(dataset), Unkeyed(str(dataset.source))
        self.seed = partial(seed_for, settings.seed)
        self.protocols, self.published = settings.chosen_protocols, recognise(dataset)
        self.labels = data.labels.task(
            f"{name}/labels",
            path=self.path,
            data_hash=dataset.label_hash,
            shuffle_seed=self.seed("shuffle labels") if settings.shuffle_labels else None,
        )
        self.pixels = data.pixels.task(
            f"{name}/pixels",
            self.n * 0.004,
            path=self.path,
            data_hash=dataset.image_hash,
            **settings.images.model_dump(),
        )["pixels"]
        self.label = self.labels["label"]
        # Asked for again, these must give the same tasks.
        self.split, self.folds = cache(self._split), cache(self._folds)
        self.evaluation, self.searches = cache(self._evaluation), cache(self._searches)

    def results(self) -> Iterator[Task]:
        """The tasks whose outputs go into results.zarr. All others are what these need."""
        yield self.labels
        for protocol in self.protocols:
            yield from (self.evaluation(protocol, model) for model in self.s.models)
            yield from (
                self._comparison(protocol, *pair) for pair in combinations(self.s.models, 2)
            )
        for model in self.s.models:
            if model in ("gplvm", "cae"):
                yield from self.searches(model)
                for protocol in self.protocols:
                    yield from self._factors(protocol, model)
        if "vgg16" in self.s.models:
            yield from self._decisions(self.s.protocols[0], "vgg16")

    # Extractors

    @cached_property
    def backbone(self) -> dict[str, Any]:
        net = self.s.networks
        identity = weights.identity(net.weights)
        return {
            "source": Unkeyed(net.weights),
            "identity": identity,
            "width": net.width,
            "size": net.size,
        }

    def _network_seconds(self, for_each_image: float) -> float:
        return 1 + self.n * for_each_image * (self.s.networks.size / 64) ** 2

    def _trunk(self, name: str, view_seed: int | None) -> Task:
        seconds = self._network_seconds(TRUNK_SECONDS * self.s.networks.width**2)
        arguments = {"pixels": self.pixels, "backbone": self.backbone, "view_seed": view_seed}
        return cnn.trunk.task(f"{self.name}/trunk/{name}", seconds, **arguments)

    @cached_property
    def encoded(self) -> Task:
        return self._trunk("plain", None)

    @cached_property
    def views(self) -> list[Task]:
        """What the classifier trains on in each epoch."""
        epochs, plain = self.s.vgg16.epochs, self.s.vgg16.plain_epochs
        augmented = [self._trunk(f"view{e}", self.seed("view", e)) for e in range(epochs - plain)]
        return augmented + [self.encoded] * min(plain, epochs)

    def _extractor(self, model: str, name: str, size: Any, seed: int, **fold: Any) -> Task:
        s, common = self.s, {"pixels": self.pixels, "size": size, **fold}
        if model == "pca":
            return features.pca.task(name, 1, **common)
        if model == "gplvm":
            seconds = (1 + self.n * max(s.gplvm.inducing) ** 2 * 4e-7) * (
                1 if s.gplvm.fitter == "fast" else 100
            )
            options = s.gplvm.model_dump(include={"fitter", "max_iter"})
            return features.gplvm.task(name, seconds, **common, options=options, seed=seed)
        each = BLOCK5_SECONDS * s.networks.width**2 + DECODER_SECONDS * s.cae.decoder_width**2
        options = s.cae.model_dump(include={"epochs", "decoder_width", "learning_rate"})
        return features.autoencoder.task(
            name,
            self._network_seconds(s.cae.epochs * (each + 0.002)),
            **common,
            encoded=self.encoded["encoded"],
            backbone=self.backbone,
            options={**options, "batch_size": s.networks.batch_size},
            seed=seed,
        )

    def _searches(self, model: str) -> list[Task]:
        """The label-free choices of size, on all images. The last holds the chosen model."""
        s, home = self.s, f"{self.name}/models/{model}"

        def search(varied: str, grid: list[int], rule: Any, runs: int = 1, **fixed: Any) -> Task:
            candidates = [
                self._extractor(
                    model,
                    f"{home}/{varied}/{value}" + (f"/run{run}" if runs > 1 else ""),
                    {**fixed, varied: value},
                    self.seed(model, "search", run),
                )
                for value in grid
                for run in range(runs)
            ]
            return features.pick.task(
                f"{home}/{varied}", candidates=candidates, varied=varied, rule=rule
            )

        if model == "pca":
            return [self._extractor(model, home, {"n_components": s.pca.components}, 0)]
        if model == "cae":
            return [search("code_size", s.cae.code_sizes, "lowest", s.cae.runs)]
        guess = features.pca_guess.task(
            f"{home}/guess", 1, pixels=self.pixels, share=s.gplvm.pca_share
        )
        points = search(
            "n_inducing",
            s.gplvm.inducing,
            s.gplvm.inducing_share,
            n_components=guess["n_components"],
        )
        return [
            points,
            search("n_components", s.gplvm.dimensions, "highest", n_inducing=points["n_inducing"]),
        ]

    def _selection(self, protocol: Protocol) -> dict[str, Any]:
        published = self.published if protocol.published_choices else None
        keep_first = published.relevance_cut if published else None
        return {
            "keep_first": keep_first,
            "alpha": self.s.selection.alpha,
            "engine": protocol.engine,
        }

    # Cross-validation

    def _split(self, ungrouped: bool, repeat: int) -> Task:
        return data.split.task(
            f"{self.name}/splits/{'shuffled' if ungrouped else 'grouped'}/{repeat}",
            label=self.label,
            group=None if ungrouped else self.labels["group"],
            folds=self.s.cv.folds,
            seed=self.seed("split", repeat),
        )

    def _fold(self, protocol_name: str, model: str, repeat: int, fold: int) -> Task:
        s, protocol = self.s, self.protocols[protocol_name]
        name = f"{self.name}/protocols/{protocol_name}/{model}/repeat{repeat}/fold{fold}"
        part = {"fold": self.split(protocol.ungrouped_folds, repeat)["fold"], "test_fold": fold}
        # Not by protocol, so that protocols with the same splits share their fits.
        seed = self.seed(model, repeat, fold)
        if model == "majority":
            return classify.majority.task(name, label=self.label, **part)
        if model == "vgg16":
            return cnn.vgg16.task(
                name,
                self._network_seconds(
                    s.vgg16.epochs * (BLOCK5_SECONDS * s.networks.width**2 + 5e-4)
                ),
                encoded=self.encoded["encoded"],
                views=self.views,
                label=self.label,
                **part,
                backbone=self.backbone,
                learning_rate=s.vgg16.learning_rate,
                batch_size=s.networks.batch_size,
                seed=seed,
            )
        extractor = self.searches(model)[-1]
        if not protocol.extract_on_all:
            size = extractor.arguments["size"] if model == "pca" else extractor["size"]
            extractor = self._extractor(model, f"{name}/features", size, seed, **part)
        return classify.svm.task(
            name,
            1.5,
            features=extractor["features"],
            relevance=extractor["relevance"],
            label=self.label,
            group=self.labels["group"],
            **part,
            selection=self._selection(protocol),
            select_on_all=protocol.select_on_all,
            inner_folds=None if protocol.tune_on_test else s.svm.inner_folds,
            published_ranges=protocol.published_choices,
            trials=[s.svm.random_trials, s.svm.guided_trials],
            seed=self.seed("svm", repeat, fold),
        )

    def _folds(self, protocol: str, model: str) -> list[list[Task]]:
        repeats, folds = range(self.s.cv.repeats), range(self.s.cv.folds)
        return [[self._fold(protocol, model, repeat, fold) for fold in folds] for repeat in repeats]

    def _evaluation(self, protocol: str, model: str) -> Task:
        ungrouped = self.protocols[protocol].ungrouped_folds
        return evaluate.evaluation.task(
            f"{self.name}/protocols/{protocol}/{model}/evaluation",
            label=self.label,
            splits=[self.split(ungrouped, repeat)["fold"] for repeat in range(self.s.cv.repeats)],
            folds=self.folds(protocol, model),
        )

    def _comparison(self, protocol: str, a: str, b: str) -> Task:
        return evaluate.comparison.task(
            f"{self.name}/protocols/{protocol}/{a}/against/{b}",
            label=self.label,
            a=self.evaluation(protocol, a),
            b=self.evaluation(protocol, b),
            engine=self.protocols[protocol].engine,
        )

    # Explanations

    def _significance(self, maps: Task) -> Task:
        permutations = self.s.saliency.permutations
        return explain.significance.task(
            f"{maps.name}_test",
            0.5 + permutations * 5e-5,
            maps=maps["maps"],
            permutations=permutations,
            seed=self.seed("saliency"),
        )

    def _factors(self, protocol: str, model: str) -> list[Task]:
        chosen = self.searches(model)[-1]
        factors = explain.selected_factors.task(
            f"{self.name}/protocols/{protocol}/{model}/factors",
            **{field: chosen[field] for field in ("features", "relevance", "maps")},
            label=self.label,
            selection=self._selection(self.protocols[protocol]),
        )
        return [factors, self._significance(factors)]

    def _decisions(self, protocol: str, model: str) -> list[Task]:
        maps = cnn.lrp.task(
            f"{self.name}/protocols/{protocol}/{model}/lrp",
            self._network_seconds(TRUNK_SECONDS * self.s.networks.width**2),
            pixels=self.pixels,
            backbone=self.backbone,
            folds=self.folds(protocol, model),
            evaluation=self.evaluation(protocol, model),
        )
        photographs = explain.photographs.task(
            f"{maps.name}_images",
            1,
            path=self.path,
            data_hash=self.dataset.image_and_mask_hash,
            index=maps["index"],
            maps=maps["maps"],
        )
        return [maps, self._significance(maps), photographs]
