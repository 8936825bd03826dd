"""ImageCLEF's plant packages of 2011 and 2012, with an XML file for each image."""

from xml.etree import ElementTree

from plantbench.data.dataset import Sample
from plantbench.data.layouts.reading import Found, Layout, Reading
from plantbench.data.layouts.tree import stem_of
from plantbench.data.layouts.words import split_of


def read(reading: Reading, files: list[str]) -> Found:
    """A test image has two XML files, and only the one with the ground truth names its species."""
    root, wanted = reading.tree.root, [each.lower() for each in reading.image_types]
    cells: dict[str, dict[str, str]] = {}
    for file in files:
        with reading.of(file, "XML"):
            elements = ElementTree.parse(root / file).iter()
            cells[file] = {each.tag: (each.text or "").strip() for each in elements}
    found: dict[str, Sample] = {}
    unnamed: dict[str, str] = {}
    for file, own in cells.items():
        with reading.account.trying():
            name = own.get("FileName") or file.rpartition("/")[2].rpartition(".")[0]
            if own.get("Type", "").lower() not in wanted:
                reading.mentioned.update(reading.tree.by_stem.get(stem_of(name), ()))
                continue
            if not (photo := reading.finder(file, [name])(f"{root}/{file}", name)):
                continue
            label = own.get("ClassId") or f"{own.get('Genus', '')} {own.get('Species', '')}"
            if not label.strip():
                unnamed[photo] = file
                continue
            plant, author = own.get("IndividualPlantId") or photo, own.get("Author", "")
            split = split_of(photo) or ("test" if "test" in photo.lower() else "")
            found[file] = Sample(photo, label.strip(), plant, split=split, author=author)
    for photo in sorted(unnamed.keys() - {sample.file for sample in found.values()}):
        reading.account.faults.append(
            f"{root / unnamed[photo]} names no species, and no file of ground truth does."
        )
    seen = sorted({own.get("Type", "").lower() for own in cells.values()})
    if seen and not set(seen) & set(wanted):
        reading.account.faults.append(
            f"{root} has no image of the types {', '.join(wanted)}. Set image_types to some of: "
            f"{', '.join(seen)}."
        )
    reading.account.read.append(
        f"The image types {', '.join(wanted)} were taken, out of {', '.join(seen)}."
    )
    return {file: [found[file]] for file in sorted(found, key=lambda file: found[file].file)}


LAYOUT = Layout("an ImageCLEF package", lambda tree: tree.xml_files["Image"], read)
