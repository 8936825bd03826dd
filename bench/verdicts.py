"""The audit's verdicts on data whose truth is known.

    python bench/verdicts.py DATA [--seeds N] [--only NAME]... [--out FILE.csv]

DATA holds coffee and tomato. Each seed of each scenario is a real `audit --quick` of `probe`,
without its galleries. The scenario with no cue gets 20 seeds, unless --only names it.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from copied import before_a_rig, copied, many_poses
from PIL import ImageFilter
from scenarios import (
    Scenario,
    gains,
    grainy,
    marker,
    no_background,
    plain,
    rare_class,
    recompressed,
    red_leaves,
    trays,
    two_days,
    two_sizes,
    with_cue,
    write,
)

import plantbench as pb

SETTINGS = {"models": ["probe"], "remedy": [], "audit.ranked": 1, "planted.artefacts": []}
NO_CUE, NO_CUE_SEEDS = "no cue", 20
YES, NO, UNKNOWN, NOT_YES = {"yes"}, {"no"}, {"unknown"}, {"no", "unknown"}
CLEAN = dict.fromkeys(["background", "acquisition", "uses_background", "uses_acquisition"], NOT_YES)
IN_BACKGROUND = CLEAN | {"background": YES, "uses_background": YES}
IN_ACQUISITION = {"acquisition": YES, "uses_acquisition": YES}

# Each with its right answers. `groups` asks whether there is one for each leaf, to within 5%.
SCENARIOS: dict[str, tuple[Scenario, dict[str, set[str]]]] = {
    NO_CUE: (plain("tomato", 300), CLEAN | {"beats_chance": NOT_YES}),
    "yellow label": (with_cue("coffee", 120, marker("gold", (30, 26))), IN_BACKGROUND),
    "green peg": (with_cue("tomato", 120, marker("limegreen", (14, 70))), IN_BACKGROUND),
    "5 trays a class": (trays(5, by_class=True), IN_BACKGROUND),
    "3 trays a class": (trays(3, by_class=True), {"background": UNKNOWN, "acquisition": NOT_YES}),
    "cloths at random": (
        trays(6, by_class=False),
        {"background": NOT_YES, "beats_chance": NOT_YES},
    ),
    "two sizes of leaf": (two_sizes, CLEAN),
    "red leaves": (red_leaves, CLEAN),
    "no background": (no_background, dict.fromkeys(CLEAN, UNKNOWN)),
    "sharpened": (
        with_cue("coffee", 120, lambda x, _: x.filter(ImageFilter.SHARPEN)),
        IN_ACQUISITION,
    ),
    "blurred": (
        with_cue("tomato", 120, lambda x, _: x.filter(ImageFilter.GaussianBlur(1.5))),
        IN_ACQUISITION,
    ),
    "noisy": (with_cue("coffee", 120, grainy), IN_ACQUISITION),
    "darker": (with_cue("coffee", 120, gains(0.6, 0.6, 0.6)), {"acquisition": YES}),
    "warmer": (with_cue("tomato", 120, gains(1.15, 1, 0.8)), IN_ACQUISITION),
    "recompressed": (recompressed, IN_ACQUISITION),
    "two days": (two_days, CLEAN | {"acquisition": YES}),
    "3 changed copies": (copied(plain("tomato", 60)), {"groups": YES, "beats_chance": NOT_YES}),
    "16 poses": (many_poses, {"groups": YES, "beats_chance": NOT_YES}),
    "a fixed rig": (before_a_rig(100), CLEAN | {"groups": YES}),
    "a rare class": (rare_class, {"beats_chance": YES}),
}


def audited(data: Path, name: str, seed: int) -> pd.DataFrame:
    make, right = SCENARIOS[name]
    with tempfile.TemporaryDirectory() as scratch:
        leaves = list(make(data, np.random.default_rng(seed)))
        images = write(iter(leaves), Path(scratch, "leaves"))
        settings = SETTINGS | {"seed": seed}
        run = pb.run("audit", images, Path(scratch, "out"), True, settings, workers=1)
        found = pd.read_csv(run.out / "verdicts.csv")
        groups = pd.read_csv(run.out / "predictions.csv").group.nunique()
    plants = len({leaf.source for leaf in leaves})
    answer = "yes" if abs(groups - plants) <= 0.05 * plants else "no"
    row = {"check": "groups", "verdict": answer, "summary": f"{groups} groups for {plants} leaves."}
    found = pd.concat([found, pd.DataFrame([row])])
    found = found[found.check.isin(list(right))].assign(scenario=name, seed=seed)
    return found.assign(right=[" or ".join(sorted(right[check])) for check in found.check])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", action="append", choices=SCENARIOS)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    trials = [
        (args.data, name, seed)
        for name in args.only or SCENARIOS
        for seed in range(NO_CUE_SEEDS if name == NO_CUE and not args.only else args.seeds)
    ]
    with ProcessPoolExecutor(2) as pool:
        rows = pd.concat(pool.map(audited, *zip(*trials, strict=True)))
    counts = rows.groupby(["scenario", "check", "right"]).verdict.value_counts()
    table = counts.unstack(fill_value=0).reindex(columns=["yes", "no", "unknown"], fill_value=0)
    print(table.to_string())
    for row in rows.itertuples():
        if row.verdict not in row.right.split():
            print(f"Missed: {row.scenario}, seed {row.seed}. {row.summary}")
    if args.out:
        table.to_csv(args.out)
