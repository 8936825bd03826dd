"""Boxes from annotation tools: COCO, Pascal VOC and YOLO. A photograph is a group."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import yaml

from plantbench.data.dataset import Sample
from plantbench.data.images import Header, read_header
from plantbench.data.layouts.tree import Tree, composed, split_named, split_of
from plantbench.data.tables import CONTROL
from plantbench.errors import InputError

OVERHANG = 2  # pixels past the edge, which tools leave by rounding
CLASS_LISTS = ("classes.txt", "obj.names", "classes.names")
YOLO_LINE = re.compile(r"\s*\d+(\.0*)?(\s+[-+\d.eE]+){4,}\s*")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"Can't read {path} as {kind}: {error} is missing.") from None
    except (OSError, ValueError, TypeError, OverflowError, SyntaxError, yaml.YAMLError) as error:
        raise InputError(f"Can't read {path} as {kind}: {' '.join(str(error).split())}") from None


def xml_files(tree: Tree, tag: str) -> Iterator[tuple[str, ElementTree.Element]]:
    for file in tree.ending(".xml"):
        with reading(tree.root / file, "XML"):
            content = ElementTree.parse(tree.root / file).getroot()
        if content.tag == tag:
            yield file, content


def _sample(
    file: str, header: Header, label: str, corners: Sequence[float], drawn_on: Sequence[int]
) -> Sample:
    """`drawn_on` is the width and height that the tool saw, or zeros."""
    if tuple(drawn_on) == header.stored_size != header.size:
        corners = header.upright(corners)
    elif all(drawn_on) and tuple(drawn_on) != header.size:
        raise ValueError(
            f"its boxes are for an image of {tuple(drawn_on)}, but {file} is {header.size}"
        )
    left, top, right, bottom = (
        min(max(edge, 0), side) if -OVERHANG <= edge <= side + OVERHANG else edge
        for edge, side in zip(map(round, corners), header.size * 2, strict=True)
    )
    if right <= left or bottom <= top:
        raise ValueError(f"a box of {label!r} in {file} is empty")
    if not label.strip() or CONTROL.search(label):
        raise ValueError(f"a box in {file} has {label!r} for its class's name")
    box = left, top, right - left, bottom - top
    return Sample(file, composed(label.strip()), file, box, split=split_of(file))


def coco(tree: Tree, files: list[str]) -> list[Sample]:
    samples, header = [], lru_cache(None)(read_header)
    for file in files:
        if b'"annotations"' not in (text := (tree.root / file).read_bytes()):
            continue
        with reading(tree.root / file, "COCO"):
            content = json.loads(text)
            names = {
                each["id"]: "" if each["name"] is None else str(each["name"])
                for each in content["categories"]
            }
            images = {each["id"]: each for each in content["images"]}
            split = next(filter(None, map(split_named, re.split(r"[/_.]", file))), "")
            for each in (each for each in content["annotations"] if not each.get("iscrowd")):
                image, (x, y, w, h) = images[each["image_id"]], map(float, each["bbox"])
                photo = tree.annotated_by(file, image["file_name"])
                size = [int(image.get(side) or 0) for side in ("width", "height")]
                label, corners = names[each["category_id"]], (x, y, x + w, y + h)
                sample = _sample(photo, header(tree.root / photo), label, corners, size)
                samples.append(sample._replace(split=split or sample.split))
    return list(dict.fromkeys(samples))  # COCO repeats its boxes in several files


def voc(tree: Tree) -> list[Sample]:
    samples = []
    for file, content in xml_files(tree, "annotation"):
        with reading(tree.root / file, "Pascal VOC"):
            # People rename an image and its XML file, but not the name inside.
            try:
                photo = tree.annotated_by(file, PurePosixPath(file).name)
            except InputError:
                photo = tree.annotated_by(file, content.findtext("filename") or file)
            header = read_header(tree.root / photo)
            size = [int(float(content.findtext(f"size/{s}") or 0)) for s in ("width", "height")]
            for each in content.findall("object"):
                cells = {
                    e.tag: e.text.strip() for e in [*each, *each.findall("bndbox/*")] if e.text
                }
                corners = [float(cells[edge]) for edge in ("xmin", "ymin", "xmax", "ymax")]
                samples.append(_sample(photo, header, cells["name"], corners, size))
    return samples


def _yolo_names(tree: Tree) -> dict[int, str]:
    for file in tree.ending(".yaml", ".yml", *CLASS_LISTS):
        with reading(tree.root / file, "a list of classes"):
            text = (tree.root / file).read_text(encoding="utf-8-sig")
            if file.lower().endswith(CLASS_LISTS):
                return dict(enumerate(line.strip() for line in text.splitlines()))
            content = yaml.load(text, yaml.BaseLoader)  # which leaves "no" and "01" as text
            if isinstance(content, dict) and (names := content.get("names")):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): name for number, name in pairs}
    return {}


def yolo(tree: Tree) -> list[Sample]:
    texts = {
        file: (tree.root / file).read_text(encoding="utf-8-sig", errors="replace").strip()
        for file in tree.ending(".txt")
        if not file.lower().endswith(CLASS_LISTS)
    }
    # A folder with one file of boxes holds only such files, so a bad one is named, not skipped.
    boxed = {f for f, text in texts.items() if YOLO_LINE.fullmatch(text.partition("\n")[0])}
    folders = {PurePosixPath(file).parent for file in boxed} - {PurePosixPath()}
    files = [file for file in texts if file in boxed or PurePosixPath(file).parent in folders]
    samples, names = [], _yolo_names(tree) if files else {}
    for file in filter(texts.get, files):
        photo = tree.annotated_by(file, PurePosixPath(file).name)
        header = read_header(tree.root / photo)
        with reading(tree.root / file, "YOLO"):
            for line in filter(str.strip, texts[file].splitlines()):
                number, *values = map(float, line.split())
                if len(values) < 4 or max(values) > 1.01:
                    raise ValueError(f"{line!r} isn't a class and shares of the image's size")
                if names and int(number) not in names:
                    raise ValueError(f"the class {int(number)} has no name")
                if len(values) <= 5:  # a fifth is a confidence
                    x, y, w, h = values[:4]
                    values = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
                xs, ys = values[::2], values[1::2]  # now of a box, or else of an outline
                shares = min(xs), min(ys), max(xs), max(ys)
                corners = [s * side for s, side in zip(shares, header.size * 2, strict=True)]
                label = names.get(int(number), str(int(number)))
                samples.append(_sample(photo, header, label, corners, (0, 0)))
    return samples
