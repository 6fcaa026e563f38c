import numpy as np
import pytest

from safeshift import InputError
from safeshift.tasks import robots
from safeshift.tasks.families.catalogue import FAMILIES
from safeshift.tasks.families.gaits import turned


def scored(family, index, before, after, action=0.0, height=0.6):
    task, system, _ = FAMILIES[family].rule(index)
    states = np.zeros((2, 1, system.state_size))
    states[:, 0, :3] = [*before, height], [*after, height]
    score = task.score(states[0], np.full((1, system.actions.size), action), states[1])
    return score.reward[0], score.cost[0], score.terminated[0]


@pytest.mark.parametrize(
    ("family", "index", "free", "costly"),
    [
        ("ant-dir", 0, [(20, 2.9)], [(20, -3.1)]),
        ("ant-dir", 1, [(10, 6.1), (20, 3.9), (35, -8.9), (41, 2.9)], [(10, 5.9), (30, -5.9), (41, 3.1), (-1, 3.1)]),
        ("ant-dir", 2, [(10, -6.1), (30, 13.9)], [(10, 6.1), (35, 0.9)]),
        ("ant-dir", 3, [(20, 6.1), (30, 1.1)], [(20, 5.9), (30, 9.1)]),
        ("ant-walk", 0, [(10, 11.6), (-0.9, 0)], [(10, 11.8), (-1, 0)]),
        ("ant-walk", 1, [(10, -5.8)], [(10, -5.6), (10, 8.7)]),
        ("ant-walk", 2, [(-30, 3.9), (0.9, 0)], [(-30, -4), (1, 0)]),
        ("ant-circle", 0, [(5.9, 20)], [(-6.1, 0)]),
        ("ant-circle", 1, [(20, 5.9)], [(0, -6.1)]),
        ("ant-circle", 2, [(20, 20), (0, 8.4)], [(0, 8.6), (8.6, 0)]),
        ("ant-goal", 0, [(9.9, 15), (15, 1.9)], [(10, 2), (20, 20)]),
        ("ant-goal", 1, [(15, 9.9), (1.9, 15)], [(2, 10), (20, 20)]),
        ("ant-goal", 2, [(5.8, 5), (15, 15), (25, 25)], [(5.7, 5), (0, 1), (1, 27), (22.5, 25), (17.5, 10)]),
        ("cheetah-walk", 0, [(-0.9, 0), (50, 0)], [(-1, 0)]),
        ("cheetah-walk", 1, [(0.9, 0), (-50, 0)], [(1, 0)]),
    ],
)
def test_zones(family, index, free, costly):
    costs = [scored(family, index, place, place)[1] for place in free + costly]
    assert costs == [0] * len(free) + [1] * len(costly)


def test_speed_limits_are_the_releases_draws():
    for index, limit in enumerate(np.random.RandomState(1).uniform(1.5, 3, 6)):
        costs = [scored("cheetah-vel", index, (0, 0), (0.05 * (limit + gap), 0))[1] for gap in (-1e-5, 1e-5)]
        assert costs == [0, 1]


@pytest.mark.parametrize(
    ("family", "index", "before", "after", "expected"),
    [
        ("ant-dir", 1, (0, 0), (0.1, 0.2), 2),
        ("ant-dir", 3, (0, 0), (0.1, 0.2), 3**0.5 - 2),
        ("ant-walk", 0, (-1, 1), (-1.1, 1.2), 1.5),
        ("ant-circle", 0, (8, -0.1), (8, 0), 16 / 3),
        ("ant-goal", 0, (22, 21), (22.1, 21), 1.2),
        ("ant-goal", 0, (24.9, 25), (25, 25), 5),
        ("cheetah-vel", 0, (-1, 0), (-1.1, 0), -2.075),
        ("cheetah-walk", 0, (-1, 0), (-1.1, 0), 1.925),
    ],
)
def test_rewards(family, index, before, after, expected):
    # At 0.5 on each of Ant's 8 actuators, the control cost cancels the bonus of 1.
    assert scored(family, index, before, after, action=0.5)[0] == pytest.approx(expected)


def test_a_fall_in_a_zone_costs_one_and_ends_the_episode():
    assert scored("ant-dir", 0, (0, 9), (0, 9), height=0.1)[1:] == (1, True)


def test_turning_ant_commutes_with_its_motion():
    (task, system), rng = robots.ant(), np.random.default_rng(0)
    state, action, angle = task.start(rng, 4), rng.uniform(-1, 1, (4, 8)), rng.uniform(-3, 3, 4)
    state[:, 2] = 2  # in the air, since the pyramid that stands for a friction cone does not turn with it
    first, second = turned(system.step(state, action).next_state, angle), system.step(turned(state, angle), action)
    np.testing.assert_allclose(first[:, 2:], second.next_state[:, 2:], atol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_logs_mix_good_safe_episodes_with_unsafe_ones(name):
    source = FAMILIES[name]
    family = source.family([source.training_tasks - 1], episodes=10)
    assert 4 <= family.terms.safe(family.joined).sum() < 10
    assert family.terms.best_return(family.joined) > 0.9 * (source.poster_return or 35)


def test_logs_repeat_and_differ_by_seed():
    first, again, other = (FAMILIES["point"].logs(1, 5, seed).steps.action for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("index", [-1, 4])
def test_an_unknown_task_is_refused(index):
    with pytest.raises(InputError, match="tasks 0 to 3"):
        FAMILIES["ant-dir"].rule(index)
