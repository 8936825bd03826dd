"""What the names of files and folders say."""

import re
from functools import lru_cache

SPLITS = {
    **dict.fromkeys(["train", "training", "trainset", "trainlist"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "valset", "vallist"], "val"),
    **dict.fromkeys(["test", "testing", "testset", "testlist"], "test"),
}
IMAGES = {"image", "images", "img", "imgs", "jpegimages", "photos", "pictures"}
MASKS = re.compile(r"(masks?|segmentation\w*|seg|gt|groundtruth|truth|trimaps?)")
ANNOTATIONS = {"label", "labels", "annotation", "annotations"}
FILLERS = {*IMAGES, "set", "data", "dataset", "obj", "seg", "split", "list", "files", "labels"}


def words_in(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


@lru_cache(4096)
def split_named(name: str) -> str:
    """ "train", "val" or "test" for a name like Training, val2017 or obj_test_data; else ""."""
    words = [word for word in words_in(name) if word not in FILLERS]
    return SPLITS.get(words[0], "") if len(words) == 1 else ""


def split_of(file: str) -> str:
    """The split that a file's folders name."""
    return next(filter(None, map(split_named, file.split("/")[:-1])), "")


def split_of_listing(file: str) -> str:
    """The split of what a table or a COCO file lists: by any word of its name, or its folders."""
    known = SPLITS | {"trainval": "train"}
    named = {known[word] for word in words_in(file.rpartition("/")[2]) if word in known}
    return named.pop() if len(named) == 1 else split_of(file)


def names_images(folder: str) -> bool:
    return bool(words := set(words_in(folder)) - SPLITS.keys()) and words <= IMAGES


def names_masks(folder: str) -> bool:
    return any(MASKS.fullmatch(word) for word in words_in(folder))


@lru_cache(4096)
def holds_masks(path: str) -> bool:
    """By the last of its folders that names either masks or images."""
    telling = [f for f in path.split("/") if names_masks(f) or IMAGES & set(words_in(f))]
    return bool(telling) and names_masks(telling[-1]) and not split_named(telling[-1])
