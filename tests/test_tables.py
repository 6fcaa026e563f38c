import csv
import io
from pathlib import Path

import pytest
from matplotlib.image import imread

import safeshift
from safeshift.experiments.formats import latex_text
from safeshift.experiments.plots import draw_all
from safeshift.experiments.published import DASAR
from safeshift.experiments.records import Job, Record, path_of, read_records
from safeshift.experiments.summary import mean_of


def store(folder, method, episode_return, cost, seed=1, problem="hopper", early=0.0, error=None, **more):
    job = Job(problem=problem, gap="gravity", level=2, method=method, seed=seed, **more)
    real = {"return_mean": episode_return, "cost_mean": cost, "budget": 5, "early_termination_rate": early}
    figures = None if error else {"real": real, "oracle_return": 200, "logged_returns": [50, 150]}
    path_of(job, folder).write_text(Record(job=job, figures=figures, error=error, seconds=1).model_dump_json())


def figures(folder, title):
    rows = csv.DictReader(io.StringIO(safeshift.table(folder, format="csv")))
    return {(row["name"], row["measure"]): row for row in rows if row["table"] == title}


def test_a_cell_holds_the_means_over_runs_and_the_papers_figures(tmp_path):
    for seed, (episode_return, cost, early) in enumerate([(100, 0, 0), (140, 2, 0.03), (180, 13, 0.3)]):
        store(tmp_path, "dasar", episode_return, cost, seed, early=early)
    store(tmp_path, "dasar", 0, 0, seed=3, error="out of memory")
    found = {
        name: float(row["value"]) for (_, name), row in figures(tmp_path, "Wrong parameters, 1 method, by cell").items()
    }
    assert found == pytest.approx(
        {
            "Runs": 4,
            "Failed": 1,
            "Return, % of oracle": 70,
            "Cost ratio": 1,
            "Runs over budget, %": 100 / 3,
            "Runs that fall, %": 100 / 3,
            "Early ends, %": 11,
            "Min-max score": 90,
            "Paper's reward": 44.5,
            "Paper's cost": 3.0,
        }
    )


def test_an_interval_needs_three_runs():
    assert mean_of([1, 2]) == (1.5, None)
    assert mean_of([0, 0, 3]) == (1, (0, 3))  # all three draws are the 3 in 1 of 27 resamples
    assert mean_of([0, 1] * 50).interval == pytest.approx((0.4, 0.6), abs=0.011)


@pytest.mark.parametrize(
    ("results", "best"),
    [
        ({"a": (100, 5), "b": (190, 5.1)}, "a"),
        ({"a": (100, 0), "b": (110, 4.9)}, "b"),
        ({"a": (10, 6), "b": (190, 7)}, "a"),
    ],
)
def test_over_budget_ranks_by_cost_and_within_it_by_return(results, best, tmp_path):
    for method, result in results.items():
        store(tmp_path, method, *result)
    assert {
        name for (name, _), row in figures(tmp_path, "Wrong parameters, 2 methods").items() if row["best"] == "True"
    } == {best}
    assert f"**{best}**" in safeshift.table(tmp_path)
    assert rf"\textbf{{{best}}}" in safeshift.table(tmp_path, format="latex")


def test_methods_are_compared_on_the_same_settings_only(tmp_path):
    store(tmp_path, "a", 100, 0)
    store(tmp_path, "a", 200, 0, problem="cheetah")
    store(tmp_path, "b", 120, 0)
    assert float(figures(tmp_path, "Wrong parameters, 2 methods")["a", "Return, % of oracle"]["value"]) == 50
    assert float(figures(tmp_path, "Wrong parameters, 1 method")["a", "Return, % of oracle"]["value"]) == 75


def test_runs_with_other_settings_are_never_averaged_together(tmp_path):
    store(tmp_path, "a", 100, 0)
    store(tmp_path, "a", 200, 0, settings={"steps": 5})
    assert {name for name, _ in figures(tmp_path, "Wrong parameters, 2 methods")} == {"a", "a steps=5"}


def test_a_users_name_stays_text(tmp_path):
    store(tmp_path, "=cmd|<i>&_x", 100, 0)
    assert r"| =cmd\|\<i\>\&\_x |" in safeshift.table(tmp_path)
    assert {name for name, _ in figures(tmp_path, "Wrong parameters, 1 method")} == {"'=cmd|<i>&_x"}
    assert latex_text(r"\input{a_b} 5%") == r"\textbackslash{}input\{a\_b\} 5\%"


@pytest.mark.parametrize("method", [key[0] for key in DASAR if len(key) == 1])
def test_the_papers_cells_average_to_its_overall_figures(method):
    rewards, costs = zip(*(both for key, both in DASAR.items() if key[2:] == (method,)), strict=True)
    assert (sum(rewards) / 12, sum(costs) / 12) == pytest.approx(DASAR[(method,)], abs=0.1)


def test_plots_are_drawn_from_the_stored_records(tmp_path):
    # The robots' plot of their logs would simulate those anew.
    records = read_records(Path(__file__).parents[1] / "benchmarks/records/papers")
    files = draw_all([record for record in records if record.job.problem in ("toy", "cheetah-vel")], tmp_path)
    assert {"toy", "generalisation", "adaptation-cost"} <= {file.stem for file in files.values()}
    assert all(imread(file).std() > 0.05 for file in files.values())


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(safeshift.InputError, match="holds no records"):
        safeshift.table(tmp_path)
