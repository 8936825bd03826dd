"""Writing a run's report, from what is in its folder."""

from pathlib import Path

from plantbench.core.words import Citation
from plantbench.engine.folder import RunFolder
from plantbench.report.contents import Outline
from plantbench.report.publish import publish
from plantbench.studies.job import Job, stored_job


def outline_of(job: Job) -> Outline:
    study = job.study
    paper = Citation(study.paper.name, study.paper.reference) if study.paper else None
    return Outline(study.question, study.subject, paper, job.settings, job.models, job.checks)


def report(directory: Path) -> Path:
    folder = RunFolder(directory)
    status = folder.read_status()
    publish(folder, status, outline_of(stored_job(status["run"], directory)), again=True)
    return directory / "report.html"
