"""A graph's run on any number of workers, worked out from its tasks' times. Nothing is computed."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from plantbench.engine.task import Task


def chains(tasks: Sequence[Task], seconds: Mapping[Task, float]) -> dict[Task, float]:
    """For each task, the longest chain of work that starts with it.

    `tasks` follow what they need.
    """
    longest: dict[Task, float] = defaultdict(float)
    for task in reversed(tasks):
        longest[task] += seconds[task]
        for needed in task.needs:
            longest[needed] = max(longest[needed], longest[task])
    return longest


def critical_path(tasks: Sequence[Task], seconds: Mapping[Task, float]) -> list[Task]:
    """The chain that no number of workers can shorten."""
    longest, path, following = chains(tasks, seconds), list[Task](), list(tasks)
    while following:
        path.append(max(following, key=longest.__getitem__))
        following = [task for task in tasks if path[-1] in task.needs]
    return path


def replay(
    tasks: Sequence[Task], seconds: Mapping[Task, float], workers: Mapping[str, int]
) -> float:
    """Seconds until the last task ends, as the driver would deal them to each pool's `workers`."""
    longest, free, now = chains(tasks, seconds), Counter(workers), 0.0
    unmet, waiting = [len(task.needs) for task in tasks], defaultdict(list)
    for place, task in enumerate(tasks):
        for needed in task.needs:
            waiting[needed].append(place)
    ready: dict[str, list[tuple[float, int]]] = {pool: [] for pool in workers}
    running: list[tuple[float, int, str]] = []
    released = [place for place, count in enumerate(unmet) if not count]
    while True:
        for place in released:
            pool = tasks[place].step.pool_among(list(workers))
            heapq.heappush(ready[pool], (-longest[tasks[place]], place))
        for pool, queue in ready.items():
            while queue and free[pool]:
                place, free[pool] = heapq.heappop(queue)[1], free[pool] - 1
                heapq.heappush(running, (now + seconds[tasks[place]], place, pool))
        if not running:
            return now
        now, ended, pool = heapq.heappop(running)
        free[pool] += 1
        for place in waiting[tasks[ended]]:
            unmet[place] -= 1
        released = [place for place in waiting[tasks[ended]] if not unmet[place]]
