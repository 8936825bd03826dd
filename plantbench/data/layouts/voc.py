"""Pascal VOC, with an XML file for each image."""

from xml.etree import ElementTree

from plantbench.data.layouts.reading import Found, Layout, Reading
from plantbench.errors import InputError

EDGES = ("xmin", "ymin", "xmax", "ymax")


def read(reading: Reading, files: list[str]) -> Found:
    found: Found = {}
    for file, own_photograph in reading.own_photographs(files).items():
        place = f"{reading.tree.root}/{file}"
        with reading.of(file, "XML"):
            content = ElementTree.parse(place).getroot()
            try:  # people rename an image and its XML file, but not the name inside
                photo = own_photograph()
            except InputError:
                name = (content.findtext("filename") or "").strip()
                if not name or reading.tree.is_named_after_an_image(file):
                    raise
                photo = reading.finder(file, [name])(place, name)
            if not photo:
                continue
            size = [int(float(content.findtext(f"size/{s}") or 0)) for s in ("width", "height")]
            found[file] = []
            for each in content.findall("object"):
                with reading.of(file, "Pascal VOC"):
                    elements = [*each, *each.findall("bndbox/*")]
                    cells = {e.tag: e.text.strip() for e in elements if e.text}
                    corners = [float(cells[edge]) for edge in EDGES]
                    found[file] += reading.boxed(place, photo, cells["name"], corners, size)
    return found


LAYOUT = Layout("Pascal VOC boxes", lambda tree: tree.xml_files["annotation"], read)
