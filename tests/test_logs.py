"""Logs as people really save them."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import make_task
from robots import HEADER, PERIOD, arm, csv_text, record, write_logs

from safeshift.core.errors import InputError
from safeshift.core.layout import Layout
from safeshift.data import files, tables
from safeshift.data.logs import LogFormat, read_logs
from safeshift.data.scoring import as_episodes, within_horizon
from safeshift.sims.layouts import layout_of
from safeshift.sims.point import PointSimulator

ARM, EPISODES = arm(), record(arm(), 3, 40)
ROWS, CLEAN = EPISODES[0], csv_text(EPISODES[0])
LINES = CLEAN.splitlines()
LINE = Layout({"qpos": 1, "qvel": 1}, ("x", "v"), ("u",), PERIOD, {0: 1})
LINE_HEADER = ["time", "qpos_0", "qvel_0", "action_0"]


def read(folder, content, layout=None, **form):
    path = folder / "log.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if layout is not None:
        return read_logs([path], layout, None, form=LogFormat(**form))
    return read_logs([path], layout_of(ARM), ARM.actions, ARM, LogFormat(**form))


def assert_holds(recorded, episodes, atol=0):
    steps = recorded.stretches.steps
    assert recorded.stretches.lengths.tolist() == [len(rows) - 1 for rows in episodes]
    for got, rows, columns in zip(
        steps[:3], (slice(-1), slice(-1), slice(1, None)), (slice(1, 5), slice(5, 7), slice(1, 5)), strict=True
    ):
        np.testing.assert_allclose(got, np.vstack([each[rows, columns] for each in episodes]), rtol=0, atol=atol)


def lines(*parts):
    return "\n".join(parts) + "\n"


def with_cell(row, column, text):
    cells = LINES[row - 1].split(",")
    cells[column] = text
    return lines(*LINES[: row - 1], ",".join(cells), *LINES[row:])


def scaled(rows=ROWS, **factors):
    return csv_text(rows * [factors.get(name, 1) for name in HEADER])


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.([-\de]+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "numpy's savetxt": "# " + CLEAN.replace(",", " "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "title rows": lines('Arm "A", 3 May', "rate,50", "Bench 2,,,,,,", "") + CLEAN,
    "Latin-1 title": "Essai à 20 °C\n".encode("latin-1") + CLEAN.encode(),
    "comments": lines("# time, in s", *LINES[:9], '# the "operator, 1', *LINES[9:]),
    "a comment that lists the columns otherwise": "# " + ",".join(sorted(HEADER)) + "\n" + CLEAN,
    "a row of units": lines(LINES[0], "s,rad,rad,rad/s,rad/s,Nm,Nm", *LINES[1:]),
    "empty rows": lines(LINES[0], "", *LINES[1:9], "", ",,,,,,", "  ", *LINES[9:], "", ",,,,,,"),
    "letter case and spaces": lines(LINES[0].upper(), *LINES[1:]).replace(",", " , "),
    "all quoted": lines(*(",".join(f'"{cell}"' for cell in line.split(",")) for line in LINES)),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "other columns": lines(f",{LINES[0]},mode", *(f'{n},{line},"run, fast"' for n, line in enumerate(LINES[1:]))),
    "another order": lines(*(",".join(line.split(",")[::-1]) for line in LINES)),
    "no last action": lines(*LINES[:-1], LINES[-1].rsplit(",", 2)[0]).rstrip(),
    "a row written twice": lines(*LINES[:9], *LINES[8:]),
    "a repeated header": lines(*LINES[:9], LINES[0], *LINES[9:]),
    "seconds since 1970": csv_text(ROWS + np.eye(7)[0] * 1.8e9),
    "dates": lines(
        LINES[0], *(f"2026-05-03T10:00:00.{20 * n:03},{x.partition(',')[2]}" for n, x in enumerate(LINES[1:]))
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_an_ordinary_variant_reads_like_the_clean_file(name, tmp_path):
    assert_holds(read(tmp_path, VARIANTS[name]), [ROWS])
    assert set(HEADER) <= {name.lower() for name in tables.column_names(tmp_path / "log.csv")}


FAULTS = [
    (with_cell(7, 3, "nan"), "row 7, column 'qvel_0' is 'nan'"),
    (with_cell(7, 5, "inf"), "row 7, column 'action_0' is 'inf'"),
    (with_cell(7, 1, ""), "row 7, column 'qpos_0' is empty"),
    ("title\n\n" + with_cell(7, 1, "#N/A").replace("\n", "\n# note\n", 2), "row 11, column 'qpos_0' is '#N/A'"),
    (with_cell(9, 0, "0.01"), "row 9, column 'time': time runs backwards"),
    (with_cell(9, 0, "0.12"), "row 9, column 'time': time stands still"),
    (with_cell(9, 2, "0,5"), "row 9 has more cells"),
    (with_cell(9, 2, '"0.5'), "row 9 opens a quote"),
    (with_cell(9, 6, "7"), "row 9, column 'action_1' is 7, outside the actuator's range -1 to 1"),
    (CLEAN[:-90], r"row 42, column '\w+' is empty, or the row is cut short"),
    (CLEAN.replace(".", ","), "decimal commas need semicolons"),
    (with_cell(30, 1, "1@234").replace(",", ";").replace(".", ",").replace("@", "."), "row 30.*decimal mark"),
    (CLEAN.replace("qvel_1", "qvel1"), "has no column 'qvel_1'; the nearest are 'qvel1'"),
    (CLEAN.replace("action_1", "action_1,qpos_0"), "2 columns have the name 'qpos_0'"),
    (lines(*LINES[:9], LINES[0].replace("_0", "_2"), *LINES[9:]), "row 10, column 'time' is 'time'"),
    (lines(LINES[0], "s,deg,rad", *LINES[1:]), "the header puts column 'qpos_0' in degrees"),
    (CLEAN.encode("utf-16"), "UTF-16"),
    ("", "no header"),
    (lines(*LINES[1:]), "no header"),
    (lines(LINES[0]), "no rows"),
    (lines(*LINES[:2]), "row 2.*one row"),
    (scaled(time=1000), "rows are 20 s apart.*milliseconds"),
    (scaled(qpos_1=57.3, qvel_1=57.3), r"row \d+, column 'qpos_1'.*range.*degrees"),
    (scaled(qpos_0=57.3), r"row \d+, column 'qpos_0'.*degrees"),
    (scaled(qvel_0=57.3), r"row \d+, column 'qvel_0'.*degrees"),
    (scaled(qpos_0=57.3, qvel_0=57.3), r"row \d+, column 'qpos_0'.*degrees"),
    (scaled(qvel_0=-1), r"column 'qpos_0' changes -[\d.]+ times as fast"),
]


@pytest.mark.parametrize(("content", "message"), FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_is_named_by_file_row_and_column(content, message, tmp_path):
    with pytest.raises(InputError, match=rf"log\.csv.*{message}"):
        read(tmp_path, content)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, len(CLEAN)), st.integers(0, 30), st.text(',;"#\n\t -.e1x\0é', max_size=4))
def test_a_damaged_file_gives_finite_steps_or_one_message(tmp_path_factory, at, cut, inserted):
    try:
        steps = read(tmp_path_factory.getbasetemp(), CLEAN[:at] + inserted + CLEAN[at + cut :]).stretches.steps
    except InputError as error:
        assert "log.csv" in str(error) and "\n" not in str(error)
    else:
        assert np.isfinite(np.hstack(steps[:3])).all()


def test_columns_have_any_names_and_units(tmp_path):
    header, factors = ["t [ms]", "a", "b", "da", "db", "u", "v"], [1000, *[180 / np.pi] * 4, 1, -1]
    columns = {"time": "T [ms]", "qpos": ["a", "b"], "qvel": ["da", "db"], "action": ["u", "v"]}
    scale = {name: 1 / factor for name, factor in zip(header, factors, strict=True)}
    assert_holds(read(tmp_path, csv_text(ROWS * factors, header), columns=columns, scale=scale), [ROWS], 1e-12)
    assert_holds(read(tmp_path, csv_text(ROWS[:, 1:], HEADER[1:]), columns={"time": False}), [ROWS])


def test_episodes_come_from_files_or_from_a_column(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK", 3000)
    assert_holds(read_logs(files.find(write_logs(tmp_path / "many", EPISODES)), layout_of(ARM), None), EPISODES)
    labelled = np.concatenate([EPISODES, np.broadcast_to([[[7]], [[3]], [[5]]], (3, 41, 1))], axis=2)
    assert_holds(read(tmp_path, csv_text(np.vstack(labelled), [*HEADER, "Episode"])), EPISODES)
    interleaved = csv_text(np.vstack(labelled.swapaxes(0, 1)), [*HEADER, "robot"])
    assert_holds(read(tmp_path, interleaved, columns={"episode": "robot"}), EPISODES)


def test_parquet_has_plain_columns_or_lists(tmp_path):
    pl.DataFrame(ROWS, HEADER).with_columns(line=1).write_parquet(tmp_path / "a.parquet")
    rows = EPISODES[1]
    groups = {"qpos": rows[:, 1:3], "qvel": rows[:, 3:5].tolist(), "action": rows[:, 5:]}
    frame = pl.DataFrame({"time": pl.Series(np.arange(41) * 20).cast(pl.Datetime("ms")), **groups})
    frame.write_parquet(tmp_path / "b.parquet")
    assert_holds(read_logs(files.find(tmp_path), layout_of(ARM), None), EPISODES[:2])
    pl.DataFrame(ROWS, HEADER).with_columns(qvel_1=pl.lit(None, pl.Float64)).write_parquet(tmp_path / "c.parquet")
    (tmp_path / "d.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    for name, message in (("c", ": row 1, column 'qvel_1'"), ("d", " is not a readable Parquet")):
        with pytest.raises(InputError, match=rf"{name}\.parquet{message}"):
            read_logs([tmp_path / f"{name}.parquet"], layout_of(ARM), None)


def test_uneven_rows_are_resampled_to_the_period(tmp_path):
    time = np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 0.1, 60)), 0.1]
    time[np.searchsorted(time, 0.025)] = 0.025
    rows = np.c_[5 + time, 3 * time, np.full(62, 3), np.where(time < 0.025, 1, 5)]
    steps = read(tmp_path, csv_text(rows, LINE_HEADER), LINE).stretches.steps
    np.testing.assert_allclose(steps.next_state[:, 0], [0.06, 0.12, 0.18, 0.24, 0.3], atol=1e-5)
    np.testing.assert_allclose(steps.action[:, 0], [1, 0.25 * 1 + 0.75 * 5, 5, 5, 5], atol=1e-3)


def test_jitter_costs_no_step(tmp_path):
    time = np.arange(31) * PERIOD + np.r_[0, np.random.default_rng(0).uniform(-3e-3, 3e-3, 29), -3e-3]
    steps = read(tmp_path, csv_text(np.c_[time, time, np.ones((31, 2))], LINE_HEADER), LINE).stretches.steps
    np.testing.assert_allclose(steps.next_state[:, 0], PERIOD * np.arange(1, 31))


def test_no_step_spans_a_hole_or_a_reset(tmp_path):
    holed = read(tmp_path, csv_text(np.delete(ROWS, [10, 25, 26, 27], axis=0)))
    assert_holds(holed, [ROWS[:10], ROWS[11:25], ROWS[28:]])
    assert (holed.fresh.tolist(), holed.missed.tolist()) == ([True, False, False], [0, 2, 4])
    assert "2 pauses, holes or glitches, the first after" in holed.notes[0]
    one_clock = np.vstack(EPISODES)
    one_clock[:, 0] = PERIOD * np.arange(len(one_clock))
    assert_holds(reset := read(tmp_path, csv_text(one_clock)), EPISODES)
    assert reset.fresh.all()


@pytest.mark.parametrize("sensor", ["slow", "coarse"])
def test_a_poor_sensor_is_no_reset(sensor, tmp_path):
    time = np.arange(4001) / 1000
    angle, speed = (7 * (time // 0.02) * 0.02, 7) if sensor == "slow" else (0.07 * (0.1 * time // 0.07), 0.1)
    recorded = read(tmp_path, csv_text(np.c_[time, angle, np.full((4001, 2), speed)], LINE_HEADER), LINE)
    assert recorded.stretches.lengths.tolist() == [200]


@pytest.mark.parametrize("steps", [0, 7])
def test_a_brief_move_that_ends_on_a_stop_is_in_the_right_units(steps, tmp_path):
    speed = np.r_[np.full(steps + 1, -0.3), np.zeros(200)]
    angle = np.r_[-0.006 * np.arange(steps + 1), np.full(200, -0.006 * steps - 0.0006)]
    rows = np.c_[0.02 * np.arange(len(speed)), angle, speed, 0 * speed]
    assert read(tmp_path, csv_text(rows, LINE_HEADER), LINE).stretches.lengths.tolist() == [steps + 200]


def test_a_clock_shows_holes_though_the_simulator_has_no_period(tmp_path):
    rows = np.delete(np.c_[np.arange(30) / 4, np.ones((30, 2))], [10, 11], axis=0)
    recorded = read(tmp_path, csv_text(rows, ["time", "state_0", "action_0"]), Layout.plain(1, 1))
    assert recorded.stretches.lengths.tolist() == [9, 17]


def test_with_no_velocities_the_simulator_tells_a_reset_from_a_leap(tmp_path):
    action = np.where(np.arange(40) == 9, 1, 0.001)
    state = np.tile(10 * (np.cumsum(action) - action), 2)
    (tmp_path / "log.csv").write_text(csv_text(np.c_[state, np.tile(action, 2)], ["state_0", "action_0"]))
    recorded = read_logs([tmp_path / "log.csv"], Layout.plain(1, 1), None, PointSimulator(np.full(1, 10)))
    assert recorded.stretches.lengths.tolist() == [39, 39]


@pytest.mark.parametrize(("low", "speed"), [(-np.pi, 9), (0, 9), (-np.pi, 200)])
def test_a_wrapped_angle_is_no_jump(low, speed, tmp_path):
    time = np.arange(101) * PERIOD
    rows = np.c_[time, (speed * time - low) % (2 * np.pi) + low, np.full((101, 2), speed)]
    recorded = read(tmp_path, csv_text(rows, LINE_HEADER), replace(LINE, hinges={0: None}))
    np.testing.assert_allclose(recorded.stretches.steps.next_state[:, 0], speed * time[1:])
    assert recorded.wrapped == {0: low + np.pi}


def test_a_quaternion_may_flip_its_sign_but_not_its_order(tmp_path):
    layout = Layout({"state": 7}, tuple("abcdefg"), ("u",), PERIOD, quaternions={0: 4})
    time, header = np.arange(101) * PERIOD / 2, ["time", *(f"state_{n}" for n in range(7)), "action_0"]
    turn = np.c_[np.cos(4 * time), np.sin(4 * time), np.zeros((101, 2))]

    def text(quaternion):
        return csv_text(np.c_[time, quaternion, np.tile([8, 0, 0, 0], (101, 1))], header)

    signs = np.random.default_rng(0).choice([-1, 1], (101, 1))
    np.testing.assert_allclose(read(tmp_path, text(signs * turn), layout).stretches.steps.state[:, :4], turn[:-1:2])
    for quaternion, message in ((np.roll(turn, -1, axis=1), "order x, y, z, w"), (2 * turn, "length 2")):
        with pytest.raises(InputError, match=f"row 2, column 'state_0'.*{message}"):
            read(tmp_path, text(quaternion), layout)


def test_the_task_supplies_rewards_ends_and_the_horizon(tmp_path):
    time = np.arange(48) * PERIOD
    recorded = read(tmp_path, csv_text(np.c_[time, time, np.ones((48, 2))], LINE_HEADER), LINE)
    logs, _, starts = as_episodes(recorded, make_task(horizon=22))
    assert (logs.returns.tolist(), starts.tolist()) == ([47], [[0, 1]])
    assert within_horizon(logs, 22).returns.tolist() == [22, 22]
    logs = as_episodes(recorded, make_task(terminated=lambda s, a, n: n[:, 0] > 0.11)).unbroken
    assert (logs.lengths.tolist(), logs.failed(False).tolist()) == ([6], [True])


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_VALUES", "MOST_BYTES", "MOST_FILES"])
def test_logs_past_a_limit_are_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(files, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read_logs(files.find(write_logs(tmp_path, EPISODES)), layout_of(ARM), None)
