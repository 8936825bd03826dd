"""One folder for each class, with or without train and test above them."""

import re

from plantbench.data.account import Account
from plantbench.data.dataset import Sample
from plantbench.data.layouts.tree import Tree, composed, without_suffix
from plantbench.data.layouts.words import ANNOTATIONS, IMAGES, split_named

MASK_ENDING = re.compile(r"(?i)[-_ .]?(masks?|seg|segmentation|label|gt)$")
NO_CLASS = re.compile(r"(?i)masks?|segmentation\w*|ground.?truth|train(ing)?")
TABLE_ADVICE = "list the images in a labels.csv with the columns file and label"


def _is_no_class(folder: str) -> bool:
    return folder.lower() in (*IMAGES, *ANNOTATIONS) or bool(NO_CLASS.fullmatch(folder))


def read(tree: Tree, account: Account) -> list[Sample]:
    root, faults = tree.root, account.faults
    places = {file: file.split("/")[:-1] for file in tree.images if "/" in file}
    splits = {split_named(folders[0]) for folders in places.values()}
    has_splits = all(splits) and (len(splits) > 1 or any(each[1:] for each in places.values()))
    stems, samples = set(map(without_suffix, places)), []
    for file, folders in places.items():
        split = split_named(folders.pop(0)) if has_splits else ""
        plain = MASK_ENDING.sub("", stem := without_suffix(file))
        if not folders:
            faults.append(f"{root / file} is in no class's folder.")
        elif len(folders) > 1:
            faults.append(
                f"{(root / file).parent} is a folder of images inside the class folder "
                f"{folders[0]!r}. Put each class's images directly in its folder, or "
                f"{TABLE_ADVICE}."
            )
        elif _is_no_class(folders[0]):
            faults.append(
                f"{(root / file).parent} isn't named like a class, and nothing else labels its "
                f"images. Give each class a folder, or {TABLE_ADVICE}."
            )
        elif plain != stem and plain in stems:
            faults.append(
                f"{root / file} seems to be a mask. Ignore such files, or {TABLE_ADVICE}, and mask."
            )
        else:
            samples.append(Sample(file, composed(folders[0]), file, split=split))
    faults += [
        f"Can't read the format of {root / file}. Save it as JPEG or PNG."
        for file in tree.unreadable_pictures
        if "/" in file
    ]
    faults += [f"{root / link} is a link that leads nowhere." for link in tree.dead_links]
    return samples
