"""timm's networks, with their published weights."""

import json
from typing import Any, NamedTuple

import timm
from timm.models import group_parameters, load_model_config_from_hf, parse_model_name
from torch import nn

from plantbench.errors import InputError, suggestion

TRAINED_SHARE = 0.3  # of the weights, at least, which are those of the last stages


class Card(NamedTuple):
    """All that is needed to build a network without the hub."""

    recipe: str  # JSON
    repository: str | None
    side: int
    is_square: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]


def _looked_up(name: str) -> tuple[dict[str, Any], str, dict[str, Any]]:
    source, bare = parse_model_name(name)
    if source == "hf-hub":
        return load_model_config_from_hf(bare)
    if source or not timm.is_model(bare):
        raise InputError(f"timm has no model {name!r}.{suggestion(name, timm.list_models())}")
    architecture = bare.partition(".")[0]
    if "." in bare and bare not in (known := timm.list_pretrained(f"{architecture}.*")):
        raise InputError(f"timm has no weights {name!r}, only {', '.join(known) or 'random'}.")
    return timm.get_pretrained_cfg(bare).to_dict(), architecture, {}


class Catalogue:
    def card(self, name: str) -> Card:
        config, architecture, arguments = _looked_up(name)
        config |= {"source": None, "custom_load": False}
        recipe = {"model_name": architecture, "pretrained_cfg": config, **arguments}
        repository = config.get("hf_hub_id")
        return Card(
            json.dumps(recipe, sort_keys=True),
            repository,
            config["input_size"][-1],
            bool(config.get("fixed_input_size")),
            tuple(config["mean"]),
            tuple(config["std"]),
        )


def build(recipe: str, shape: tuple[int, int], file: str | None, n_classes: int) -> nn.Module:
    """With no classes it gives its pooled features."""
    arguments = json.loads(recipe)
    config = arguments["pretrained_cfg"]
    config["file"] = file
    if config.get("fixed_input_size") and list(shape) != config["input_size"][1:]:
        arguments["img_size"] = shape
    return timm.create_model(**arguments | {"pretrained": bool(file), "num_classes": n_classes})


def freeze_early_stages(network: Any) -> None:
    stages = group_parameters(network, network.group_matcher(coarse=False), return_values=True)
    frozen, total = 0, sum(each.numel() for each in network.parameters())
    for number in sorted(stages)[:-1]:
        own = stages[number]
        frozen += sum(each.numel() for each in own)
        if frozen > (1 - TRAINED_SHARE) * total:
            return
        for each in own:
            each.requires_grad = False
