"""What a run says of itself, in its status and in the root of results.zarr."""

from typing import NotRequired, TypedDict


class AccountOfReading(TypedDict):
    read: list[str]
    passed_over: list[str]


class AboutTransfer(TypedDict):
    name: str  # of the test set, or of the column that is held out
    is_column: bool
    has_groups: bool  # whether any were given for the images that it tests
    in_parts: bool  # whether a value's groups are tested a part at a time
    shared_groups: int  # whose names are in both sets


class AboutDataset(TypedDict):
    """Folders of plantbench 0.2 lack the keys that aren't required."""

    image_hash: str
    label_hash: str
    some_files: NotRequired[list[str]]
    depth: NotRequired[int | None]
    account: NotRequired[AccountOfReading]
    synthetic: bool
    has_masks: bool
    has_backbone: NotRequired[bool]  # to find plants with
    has_groups: NotRequired[bool]
    transfers: NotRequired[dict[str, AboutTransfer]]  # by protocol
    sites_hash: NotRequired[str]  # of the column that a remedy balances over
    lone_classes: list[str]
    folds: int
    own_split: bool
    published: dict[str, object] | None  # what a paper reports on these very images


class AboutProtocol(TypedDict):
    shortcuts: list[str]  # its leaks, in words
    engine: str
    as_published: bool


class AboutRun(TypedDict):
    study: str
    settings: dict[str, object]
    models: dict[str, str]  # their titles
    pretrained: dict[str, list[str]]
    made_of: NotRequired[dict[str, list[str]]]
    plugin_versions: NotRequired[dict[str, str]]  # by model
    baselines: list[str]
    need_colour: list[str]
    reference_model: str
    protocols: dict[str, AboutProtocol]
    budget: list[tuple[str, object, object]]  # a setting, its value, and the full study's
    datasets: dict[str, AboutDataset]
    results: list[str]  # the names of the tasks that are published
