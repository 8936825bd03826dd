"""How runs.tar.xz was made, by plantbench at commit 712238e. It is never made again.

In an empty folder, with that commit and this folder on the PYTHONPATH: python -m make
"""

import tarfile
from pathlib import Path

import plantbench as pb
from plantbench.data.synthetic import write_field

RUNS = {
    "factors": {
        "models": ["vgg16", "gplvm", "cae", "combined", "concepts", "pca", "majority"],
        "protocols": ["strict", "paper"],
        "cv": {"repeats": 1, "folds": 2},
        "images.size": 8,
        "gplvm": {"inducing": [4, 6], "dimensions": [2, 3]},
        "pca.components": 4,
        "networks": {"weights": "random", "width": 0.01, "size": 32},
        "vgg16.epochs": 2,
        "cae": {"code_sizes": [2], "runs": 1, "epochs": 2, "decoder_width": 0.01},
        "concepts": {"size": 32, "count": 2},
        "svm": {"random_trials": 2, "guided_trials": 0, "inner_folds": 2},
        "saliency.permutations": 50,
    },
    "stress": {
        "models": ["mine", "colours", "majority"],
        "cv.test_share": 0.34,
        "training.epochs": 2,
        "explain": {"methods": ["gradient", "lrp_z"], "images": 2, "randomised": 2},
        "model.mine": {"factory": "lab:network", "size": 12},
        "model.colours": {"factory": "lab:colours", "kind": "extractor", "size": 12},
    },
}


def without_pictures(member):
    """The page and its figures are most of a folder's size, and `report` draws them again."""
    return (
        None
        if member.name.endswith(("report.html", ".pdf")) or "/figures/" in member.name
        else member
    )


if __name__ == "__main__":
    field = write_field(Path("field"), plots=6, plants_per_plot=4)
    new = sorted(field.glob("images/*"))[:3]
    for study, settings in RUNS.items():
        pb.run(study, field, study, settings=settings, workers=1)
        for model in settings["models"][:-1]:
            pb.predict(study, new, model, out=f"predicted/{model}", maps=False)
    with tarfile.open("runs.tar.xz", "w:xz", preset=9) as archive:
        for folder in ("field", "predicted", *RUNS):
            archive.add(folder, filter=without_pictures)
