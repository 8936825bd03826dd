"""The audit's verdict, and its evidence from the background."""

from collections.abc import Iterator

import xarray as xr
from matplotlib.figure import Figure

from plantbench.report.drawing import MUTED, ORANGE, grid, outline, panels
from plantbench.report.results import DatasetResults
from plantbench.report.words import Table, p_is, p_text, percent
from plantbench.steps.audit import VARIANTS

LARGE_LOSS = 0.05  # of accuracy
VARIANT_TITLES = ("As it is", "Swapped within the class", "Swapped between classes", "Blanked")


def shortcut(data: DatasetResults) -> xr.Dataset | None:
    return next(iter(data.main("shortcut").values()), None)


def findings(data: DatasetResults) -> Iterator[str]:
    if (test := shortcut(data)) is None:
        return
    found = test.attrs["measures"]
    evidence = (
        "a model that sees only the background has a balanced accuracy "
        f"of {test.attrs['observed']:.1%}, "
        "where shuffled labels give "
        f"{found['shuffled_balanced_accuracy']:.1%} (p {p_is(found['shortcut_p'])})"
    )
    if found["shortcut_in_data"]:
        yield (
            f"These images give their label away: {evidence}. High accuracy on them is "
            "no proof that a model knows the plants."
        )
    else:
        yield (
            f"No shortcut was found in the background: {evidence}. One on "
            "the plant itself wouldn't show here."
        )
    if 2 * (filled := test.attrs["images_without_background"]) > data.labels.sizes["image"]:
        yield (
            f"In {filled} images the plant leaves no background to test, so this audit says little."
        )
    for model, m in data.measures("reliance").items():
        change = (
            "on backgrounds of other classes it is right for "
            f"{m['accuracy_between']:.1%} of plants, "
            f"against {m['accuracy_within']:.1%} on other backgrounds of their own class"
        )
        if not m["uses_background"]:
            bound = 100 * (m["swap_loss"] + m["swap_loss_margin"])
            yield (
                f"{data.title(model)} shows no clear use of the background: {change}. It may "
                f"lose up to {max(0, bound):.1f} points that way."
            )
        elif m["swap_loss"] >= LARGE_LOSS:
            yield f"Don't trust {data.title(model)} on new backgrounds: {change}."
        else:
            yield f"{data.title(model)} leans a little on the background: {change}."
    for model, m in data.measures("background_factors").items():
        if m["background_factors"]:
            yield (
                f"About {m['background_factors']:.1f} of the "
                f"{m['factors_used']:.0f} factors of {data.title(model)} "
                "describe the background. Without them its accuracy is "
                f"{m['accuracy_without_background_factors']:.1%}, "
                f"against {m['accuracy_with_background_factors']:.1%}."
            )


def masks(node: xr.Dataset) -> Figure:
    figure, axes = grid(-(-node.sizes["example"] // 8), 8, 0)
    for panel, picture, plant in zip(
        axes.flat, node.picture.values, node.plant.values, strict=False
    ):
        panel.imshow(picture)
        outline(panel, plant, "magenta")
    return figure


def shuffles(node: xr.Dataset) -> Figure:
    figure, (panel,) = panels(1, 2)
    panel.hist(100 * node.shuffled.values, 30, color=MUTED, label="shuffled labels")
    panel.axvline(100 * node.attrs["observed"], color=ORANGE, label="true labels")
    panel.set(
        xlabel="Balanced accuracy from the background alone (%)", ylabel="Shuffles", xlim=(0, 101)
    )
    panel.legend()
    return figure


def swaps(data: DatasetResults) -> Figure | None:
    if (node := data.nodes.get("swaps/pictures")) is None:
        return None
    figure, axes = grid(2, 8, 0.2)
    for row, pictures in zip(axes.reshape(-1, 4), node.picture.values.swapaxes(0, 1), strict=True):
        for panel, picture, title in zip(row, pictures, VARIANTS, strict=True):
            panel.imshow(picture)
            panel.set_title(title, size=7)
    return figure


def reliance(data: DatasetResults) -> Table | None:
    rows = [
        [
            data.title(model),
            *(percent(m[f"accuracy_{variant}"]) for variant in VARIANTS),
            f"{100 * m['swap_loss']:.1f} ± {100 * m['swap_loss_margin']:.1f}",
            p_text(m["swap_p"]),
        ]
        for model, m in data.measures("reliance").items()
    ]
    return Table(["Model", *VARIANT_TITLES, "Loss (points)", "p"], rows) if rows else None


def background_factors(data: DatasetResults) -> Table | None:
    rows = [
        [
            data.title(model),
            f"{(m := node.attrs['measures'])['background_factors']:.1f} of {m['factors_used']:.1f}",
            " ".join(map(str, node.factor.values[node.background_share.values > 0.5])) or "none",
            percent(m["accuracy_with_background_factors"]),
            percent(m["accuracy_without_background_factors"]),
        ]
        for model, node in data.main("background_factors").items()
    ]
    header = ["Model", "Of the background", "Which, in the first fold", "Accuracy", "Without them"]
    return Table(header, rows) if rows else None
