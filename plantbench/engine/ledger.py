"""What is known about each task of a graph: stored, ready, running, failed or waiting."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from plantbench.engine.arguments import Ref, definitions_of, key_of, version_of
from plantbench.engine.code import Code
from plantbench.engine.replay import chains
from plantbench.engine.store import Store
from plantbench.engine.task import Step, Task, with_dependencies


class Ledger:
    """Facts are kept by key, so that tasks which turn out to be the same are computed once."""

    def __init__(
        self, tasks: Iterable[Task], store: Store, finished: Mapping[str, str] | None = None
    ) -> None:
        """`finished` has the keys, by task, of stored results that are taken as they are."""
        finished = finished or {}
        self.store = store
        everything = with_dependencies(tasks, finished)
        self._given = {task: finished[task.name] for task in everything if task.name in finished}
        self.tasks = [task for task in everything if task not in self._given]
        code = Code()  # now, so that a later edit fails a task and doesn't mislabel its result
        self.versions = {task: version_of(definitions_of(task), code) for task in self.tasks}
        self.keys: dict[Task, str] = {}
        self.refs: dict[str, Ref] = {}
        self.ready: dict[str, Task] = {}
        self.running: dict[str, Task] = {}
        self.failures: dict[str, tuple[Task, str]] = {}
        self.seconds: dict[str, float] = {}  # of what this run computed

        # The longest chain of work that waits for a task decides how soon it starts.
        self.urgency = chains(self.tasks, {task: task.seconds for task in self.tasks})
        self.resolve()

    def ref(self, task: Task) -> Ref:
        return self.refs[self.keys[task]]

    def resolve(self) -> None:
        """Key each task whose inputs are now known, and look for it in the store."""
        for task, key in self._given.items():
            if task not in self.keys:
                self.keys[task], self.refs[key] = key, Ref(key, self.store.open(key).digests)
        for task in self.tasks:
            if task in self.keys or not all(self.keys.get(n) in self.refs for n in task.needs):
                continue
            self.keys[task] = key = key_of(task, self.versions[task], self.ref)
            if any(key in known for known in (self.refs, self.ready, self.running, self.failures)):
                continue
            if ref := self.store.find(key):
                self.refs[key] = ref
            else:
                self.ready[key] = task

    def forget(self, key: str) -> None:
        """A result has proved to be damaged: work out again what must be computed."""
        if key in self.refs and not self.store.find(key, thorough=True):
            self.store.discard_if_damaged(key)
            del self.refs[key]
        self.keys.clear()
        self.ready.clear()
        self.resolve()

    def states(self) -> dict[Task, str]:
        states: dict[Task, str] = {}
        for task in self.tasks:
            key = self.keys.get(task)
            if key in self.refs:
                states[task] = "done" if key in self.seconds else "stored"
            elif key in self.failures:
                states[task] = "failed"
            elif key and self.running.get(key) is task:
                states[task] = "running"
            elif any(states.get(needed) in ("failed", "blocked") for needed in task.needs):
                states[task] = "blocked"
            else:
                states[task] = "waiting"
        return states

    def seconds_left(self, workers: int, elapsed: dict[str, float]) -> float:
        """From the rough costs, scaled step by step to what this run has measured so far."""
        states = self.states()
        measured, guessed = (defaultdict[Step | None, float](float) for _ in range(2))
        for task in (task for task, state in states.items() if state == "done"):
            for scope in (task.step, None):
                measured[scope] += self.seconds[self.keys[task]]
                guessed[scope] += task.seconds
        overall = (measured[None] + 60) / (guessed[None] + 60)  # a minute of trust in the guesses
        work, chain = dict[str | Task, float](), defaultdict[Task, float](float)
        for task in (task for task, state in states.items() if state in ("waiting", "running")):
            pace = (measured[task.step] + overall) / (guessed[task.step] + 1)
            spent = elapsed.get(self.keys.get(task, ""), 0)
            left = max(task.seconds * pace - spent, spent / 10)  # one that is overdue isn't done
            chain[task] = left + max((chain[needed] for needed in task.needs), default=0)
            work[self.keys.get(task, task)] = left  # tasks with one key are computed once
        return max([sum(work.values()) / max(1, workers), *chain.values()])
