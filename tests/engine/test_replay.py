import pytest
from toy_steps import total

from plantbench.engine.replay import critical_path, replay
from plantbench.engine.task import with_dependencies


@pytest.mark.parametrize(("workers", "seconds"), [(1, 19), (2, 12), (3, 10), (64, 10)])
def test_a_replay_lies_between_all_the_work_and_its_critical_path(workers, seconds):
    start = total.task("start", 1)([])
    middle = [
        total.task(f"middle {i}", cost)([start.result.sum]) for i, cost in enumerate([3, 7, 3, 3])
    ]
    tasks = with_dependencies([total.task("end", 2)([each.result.sum for each in middle])])
    cost = {task: task.seconds for task in tasks}
    assert replay(tasks, cost, {"cpu": workers}) == seconds
    assert [task.name for task in critical_path(tasks, cost)] == ["start", "middle 1", "end"]
