"""Which colours the first paper's models see, where a job doesn't say."""

from collections.abc import Iterable
from dataclasses import replace

from plantbench.data.dataset import Dataset
from plantbench.models.latent.published import recognise
from plantbench.studies.job import Job


def in_full_colour_unless_published(job: Job, datasets: Iterable[Dataset]) -> Job:
    """The paper's one channel suits its own images, and our generated imitations of them.

    On any others it would hide symptoms from some models that their rivals see.
    """
    if "images.colour" in job.given or all(each.synthetic or recognise(each) for each in datasets):
        return job
    images = job.settings.images.model_copy(update={"colour": "rgb"})
    return replace(job, settings=job.settings.model_copy(update={"images": images}))
