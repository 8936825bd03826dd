"""CVAT's own XML for images: boxes and other shapes, or else a tag for each whole image."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from plantbench.data.dataset import Sample
from plantbench.data.layouts.reading import (
    Layout,
    Reading,
    around,
    around_turned,
    one_by_one,
)
from plantbench.data.layouts.words import split_named, split_of_listing

SHAPES = ("box", "polygon", "ellipse", "mask")


def _corners(shape: Element) -> list[float]:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    if shape.tag == "polygon":
        return around([float(value) for value in re.split("[,;]", shape.attrib["points"])])
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return [left, top, left + width, top + height]
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        corners = [x - across, y - down, x + across, y + down]
    else:
        corners = numbers("xtl", "ytl", "xbr", "ybr")
    return around_turned(corners, float(shape.get("rotation", 0)))


def _samples(reading: Reading, file: str) -> list[Sample]:
    place = f"{reading.tree.root}/{file}"
    images = ElementTree.parse(place).getroot().findall("image")
    if not images:
        raise ValueError('it has no <image>. Export it as "CVAT for images", or as COCO.')
    tags = [{each.tag for each in image} for image in images]
    tagged, shaped = (sum(bool(own & set(kinds)) for own in tags) for kinds in (["tag"], SHAPES))
    wanted = SHAPES if 2 * shaped >= tagged else ("tag",)
    subsets = {image.get("subset", "") for image in images}
    finders = {  # each subset has a folder of its own
        subset: reading.finder(
            f"{file}/{subset}/_" if subset else file,
            [image.attrib["name"] for image in images if image.get("subset", "") == subset],
        )
        for subset in subsets
    }
    samples = []
    for image in filter(len, images):
        with reading.of(file, "CVAT's XML"):
            subset, own = image.get("subset", ""), list[Sample]()
            if not (photo := finders[subset](place, image.attrib["name"])):
                continue
            size = [int(image.get(side, 0)) for side in ("width", "height")]
            for each in image:
                label = each.attrib["label"]
                if each.tag not in wanted:
                    reading.account.pass_over("Tags, points and lines", [f"{label} in {photo}"])
                elif each.tag != "tag":
                    own += reading.boxed(place, photo, label, _corners(each), size)
                elif own:
                    raise ValueError(f"{photo} has two tags, and can have only one class.")
                else:
                    own.append(reading.whole(place, photo, label))
            samples += [
                s._replace(split=split_named(subset) or split_of_listing(file) or s.split)
                for s in own
            ]
    return samples


LAYOUT = Layout(
    "CVAT's annotations",
    lambda tree: tree.xml_files["annotations"],
    one_by_one(_samples, "CVAT's XML"),
)
