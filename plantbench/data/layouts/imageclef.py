"""ImageCLEF's plant packages of 2011 and 2012, with an XML file for each image."""

from collections.abc import Sequence

from plantbench.data.dataset import Sample
from plantbench.data.layouts.detection import xml_files
from plantbench.data.layouts.tree import Tree, split_of
from plantbench.errors import InputError


def read(tree: Tree, image_types: Sequence[str]) -> list[Sample]:
    """A test image has two XML files, and only the one with the ground truth names its species."""
    samples, seen, unnamed = {}, set(), {}
    for file, content in xml_files(tree, "Image"):
        cells = {each.tag: (each.text or "").strip() for each in content.iter()}
        seen.add(kind := cells.get("Type", "").lower())
        if kind not in map(str.lower, image_types):
            continue
        photo = tree.annotated_by(file, cells.get("FileName") or file)
        label = cells.get("ClassId") or f"{cells.get('Genus', '')} {cells.get('Species', '')}"
        if label.strip():
            plant, author = cells.get("IndividualPlantId") or photo, cells.get("Author", "")
            split = split_of(photo) or ("test" if "test" in photo.lower() else "")
            samples[photo] = Sample(photo, label.strip(), plant, split=split, author=author)
        else:
            unnamed[photo] = file
    for photo in (photo for photo in unnamed if photo not in samples):
        raise InputError(
            f"{tree.root / unnamed[photo]} names no species, and no file of ground truth does."
        )
    if seen and not samples:
        raise InputError(
            f"{tree.root} has no image of the types {', '.join(image_types)}. Set image_types to "
            f"some of: {', '.join(sorted(seen))}."
        )
    return [samples[photo] for photo in sorted(samples)]
