"""Each model's remedied kind."""

from plantbench.core.frozen import Frozen
from plantbench.core.model import Model
from plantbench.remedies.by_removal import ByRemoval
from plantbench.remedies.by_views import HEINZE_DEML, ByViews

INHERITED = ("tables", "budgets", "learns_factors", "trains_a_network", "uses_pixels", "map_cost")


def remedied(kind: type[Model]) -> type[Model]:
    is_linear = issubclass(kind, Frozen) and kind.head is Frozen.head
    own = {name: getattr(kind, name) for name in INHERITED}
    own |= {
        "kind": kind,
        "citations": (*kind.citations, HEINZE_DEML),
        "__module__": kind.__module__,
    }
    # Under the original's module and name, a plugin's is still known to be a plugin's.
    return type(kind.__name__, (ByViews if is_linear else ByRemoval,), own)
