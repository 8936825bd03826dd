"""Each model's recipe."""

from collections.abc import Callable

from plantbench.studies.recipes import frozen, latent
from plantbench.studies.recipes.networks import Network
from plantbench.studies.recipes.oneclass import OneClass
from plantbench.studies.recipes.own import own_recipe
from plantbench.studies.recipes.recipe import Majority, Recipe

RECIPES: dict[str, Callable[..., Recipe]] = {
    "gplvm": latent.GPLVM,
    "cae": latent.Autoencoder,
    "combined": latent.Combined,
    "concepts": latent.Concepts,
    "pca": latent.PCA,
    **dict.fromkeys(("vgg16", "densenet121", "mobilenetv2", "resnet50", "nasnet"), Network),
    **dict.fromkeys(("oneclass", "oneclass_flat", "oneclass_error"), OneClass),
    "oneclass_pretrained": frozen.PretrainedOneClass,
    "probe": frozen.Probe,
    "contour": frozen.Contour,
    "background": frozen.Background,
    "majority": Majority,
    "*": own_recipe,  # any other is a user's
}
