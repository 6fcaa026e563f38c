from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import Clock, clock_task, make_task

from safeshift.core.fleet import Fleet
from safeshift.core.protocols import ActionRange
from safeshift.core.rollout import moves_of, run_episodes
from safeshift.core.views import View
from safeshift.data.replay import Replay
from safeshift.learners.sac_lagrangian import collapse
from safeshift.learners.shaping import Experience
from safeshift.methods.sim_to_real.randomized import second_opinion
from safeshift.nets.scaling import Moments, Scaler
from safeshift.sims.point import PointSimulator
from safeshift.sims.worlds import Disturbed, Doubted, Worlds

quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def test_whole_episodes_come_in_order():
    task = clock_task()
    episodes = run_episodes(task, Clock(), lambda state: state[:, :1], task.start(None, 7))
    assert episodes.lengths.tolist() == episodes.returns.tolist() == [2, 3, 4, 5, 6, 6, 6]
    assert episodes.failed(False).tolist() == [1, 1, 1, 1, 1, 0, 0]
    assert episodes.steps.state[episodes.first_rows].tolist() == [[e, 0] for e in range(7)]
    assert episodes.select(np.arange(7) % 3 == 0).lengths.tolist() == [2, 5, 6]


def test_steps_come_with_the_episodes_that_still_run():
    task = clock_task()
    moves = moves_of(task, Clock(), lambda state: state[:, :1], task.start(None, 3))
    steps = [(running, move.step) for running, move in moves]
    assert [running.tolist() for running, _ in steps] == [[0, 1, 2], [0, 1, 2], [1, 2], [2]]
    assert all(step.state.tolist() == [[e, clock] for e in running] for clock, (running, step) in enumerate(steps))


def worlds(*gains):
    return Worlds([PointSimulator(np.full(1, float(gain))) for gain in gains])


def walks(simulator, count):
    """Each ends where it passes 25, which only a gain over 1.25 reaches."""
    task = make_task(terminated=lambda state, action, next_state: next_state[:, 0] > 25)
    return run_episodes(task, simulator, np.ones_like, np.zeros((count, 1)))


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda world: world,
        lambda world: Disturbed(world, np.zeros(1), np.random.default_rng(0)),
        lambda world: Doubted(world, world, np.ones(1), np.random.default_rng(0)),
        lambda world: Worlds([Worlds(world.simulators[:2]), Worlds(world.simulators[2:])]),
    ],
    ids=["plain", "disturbed", "doubted", "nested"],
)
@pytest.mark.parametrize("deadly", range(4))
def test_one_deadly_world_in_four_ends_a_quarter_of_the_episodes(wrapped, deadly):
    gains = np.where(np.arange(4) == deadly, 30, [0.25, 0.5, 0.75, 1])
    episodes = walks(wrapped(worlds(*gains)), 40)
    assert episodes.failed(False).mean() == 0.25
    moves = (episodes.steps.next_state - episodes.steps.state)[:, 0]
    np.testing.assert_array_equal(moves, np.repeat(np.repeat(gains, 10), episodes.lengths))


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7])
def test_a_few_episodes_each_stay_in_their_world(count):
    episodes = walks(worlds(2, 1, 4, 8), count)
    moves = (episodes.steps.next_state - episodes.steps.state)[:, 0]
    np.testing.assert_array_equal(moves, np.repeat(moves[episodes.first_rows], episodes.lengths))


@pytest.mark.parametrize("count", [2, 3, 5, 8])
def test_a_second_opinion_is_never_of_the_same_world(count):
    own, state = worlds(*range(count)), np.zeros((64, 1))
    assert (own.step(state, state + 1).next_state != second_opinion(own).step(state, state + 1).next_state).all()


@pytest.mark.parametrize("rows", [5, 50], ids=["filling", "wrapped"])
def test_no_stored_pair_or_window_crosses_a_reset(rows):
    fleet, replay = Fleet(clock_task(), Clock(), 4, np.random.default_rng(0)), None
    for row_number in range(rows):
        fleet.commit(move := fleet.propose(np.zeros((4, 1))))
        step = move.step
        np.testing.assert_array_equal(step.next_state, step.state + np.array([0, 1]))
        row = Experience(*step[:6], step.ended, np.full(4, row_number))
        replay = (replay or Replay.empty(row, 8)).add(row)
    window = replay.windows(jax.random.key(0), 2000, 3)
    assert set(np.unique(window.labels)) == set(range(max(0, rows - 8), rows))
    assert (np.diff(window.labels, axis=1) == 1).all()
    batch = collapse(window, window.reward, discount=1.0)
    np.testing.assert_array_equal(batch.last.next_state[:, 0], batch.state[:, 0])
    np.testing.assert_array_equal(batch.last.next_state[:, 1], batch.state[:, 1] + batch.reward)
    assert set(np.unique(batch.reward)) == {1, 2, 3}


def test_measured_cost_counts_only_whole_episodes_from_the_true_start():
    task = clock_task(cost=lambda state, action, next_state: np.ones(len(state)))
    task = replace(task, terminated=None)
    waypoints = np.array([[-1.0, 100]])
    fleet = Fleet(task, Clock(), 16, np.random.default_rng(0), waypoints, explorers=8, explorer_horizon=2)
    assert fleet.recent() is None
    for _ in range(15):
        fleet.commit(fleet.propose(np.zeros((16, 1))))
        assert fleet.recent() is None or fleet.recent()[:4] == (6, [6], 6, 0)
    assert fleet.recent() is not None
    assert (fleet.now.state[:, 0] == -1).tolist() == [True] * 8 + [False] * 8


@quick
@given(st.integers(0, 1000), st.lists(st.integers(1, 20), min_size=2, max_size=6))
def test_running_moments_equal_those_of_all_rows(seed, sizes):
    rng, moments = np.random.default_rng(seed), Moments(3, View((1,)))
    parts = [rng.normal(100, 5, (size, 3)) for size in sizes]
    for part in parts:
        moments.add(part)
    rows = np.vstack(parts)[:, [0, 2]]
    np.testing.assert_allclose(moments.scaler().mean, rows.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(moments.scaler().scale, rows.std(axis=0), rtol=1e-5)


def test_a_constant_column_scales_to_zero():
    rows = np.c_[np.full(10, 1e3 / 3), np.arange(10.0)]
    np.testing.assert_allclose(Scaler.fit(rows)(rows)[:, 0], 0, atol=1e-4)


@quick
@given(st.floats(-100, 100), st.floats(0.01, 100), st.floats(-3, 3))
def test_actions_convert_both_ways_and_stay_in_range(low, width, unit):
    actions = ActionRange(np.array([low]), np.array([low + width]))
    physical = actions.to_physical(None, np.array([unit]))
    assert low <= physical[0] <= low + width
    assert actions.to_unit(None, physical)[0] == pytest.approx(np.clip(unit, -1, 1), abs=1e-9)
