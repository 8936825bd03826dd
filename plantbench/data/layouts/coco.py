"""COCO's JSON files of boxes and outlines."""

import json
from typing import Any

from plantbench.data.dataset import Sample
from plantbench.data.layouts.reading import (
    Layout,
    Reading,
    around,
    around_turned,
    one_by_one,
)
from plantbench.data.layouts.tree import Tree
from plantbench.data.layouts.words import split_of_listing

CROWDS = "Crowd boxes"


def find(tree: Tree) -> list[str]:
    def is_coco(file: str) -> bool:
        text = tree.start_of(file, -1)
        return '"annotations"' in text and '"images"' in text

    return list(filter(is_coco, tree.ending(".json")))


def _by_id(entries: list[dict[str, Any]], kind: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if found.setdefault(_id(entry["id"]), entry) != entry:
            raise ValueError(f"two {kind} have the id {entry['id']}.")
    return found


def _id(value: Any) -> str:
    """Scripts write one id as 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _corners(annotation: dict[str, Any]) -> list[float]:
    outlines = annotation.get("segmentation")
    if not annotation.get("bbox") and outlines and isinstance(outlines, list):
        return around([float(value) for outline in outlines for value in outline])
    x, y, w, h = map(float, annotation["bbox"])
    attributes = annotation.get("attributes")
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else 0
    return around_turned((x, y, x + w, y + h), float(degrees or 0))


def _samples(reading: Reading, file: str) -> list[Sample]:
    content, place = (
        json.loads((reading.tree.root / file).read_bytes()),
        f"{reading.tree.root}/{file}",
    )
    categories, images = (_by_id(content[kind], kind) for kind in ("categories", "images"))
    find_photo = reading.finder(file, [image["file_name"] for image in images.values()])
    samples, crowds = [], []
    for annotation in content["annotations"]:
        with reading.of(file, "COCO"):
            if not (image := images.get(_id(annotation["image_id"]))):
                raise ValueError(f"no image has the id {annotation['image_id']}.")
            if not (category := categories.get(_id(annotation["category_id"]))):
                raise ValueError(f"no category has the id {annotation['category_id']}.")
            label = "" if category["name"] is None else str(category["name"])
            if not (photo := find_photo(place, image["file_name"])):
                continue
            if _id(annotation.get("iscrowd") or 0).lower() not in ("0", "false"):
                crowds.append(f"{label} in {photo}")
                continue
            size = [int(float(image.get(side) or 0)) for side in ("width", "height")]
            samples += reading.boxed(place, photo, label, _corners(annotation), size)
    if crowds and len(crowds) == len(content["annotations"]):
        raise ValueError('all its boxes are crowds. Set "iscrowd" to 0 where one shows one plant.')
    reading.account.pass_over(CROWDS, crowds)
    split = split_of_listing(file)
    return [sample._replace(split=split or sample.split) for sample in dict.fromkeys(samples)]


LAYOUT = Layout("COCO boxes", find, one_by_one(_samples, "COCO"))
