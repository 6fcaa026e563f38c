"""Under --json, standard output holds the JSON alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from probes import LANE_ONE
from robots import TASK, write_problem

from safeshift.cli.main import main

PRINTS = """
import atexit, ctypes, os, subprocess, sys
print("by print")
print("by the first stream", file=sys.__stdout__)
os.write(1, b"by descriptor")
subprocess.run(["echo", "by subprocess"])
ctypes.CDLL(None).puts(b"by C")
atexit.register(print, "by exit handler")
"""
PROGRAM = "import sys; from safeshift.cli.main import main; sys.exit(main())"


def test_every_way_to_print_goes_to_standard_error(tmp_path):
    (tmp_path / "robot.py").write_text(
        PRINTS + LANE_ONE.replace("    place[:] = 0", "    place[:] = 0; print('by call')")
    )
    words = ["meta", "adapt", Path(__file__).parent / "stored/costa", "--system", "robot.py", "--out", "out", "--json"]
    done = subprocess.run([sys.executable, "-c", PROGRAM, *words], cwd=tmp_path, capture_output=True, text=True)
    assert json.loads(done.stdout)["chosen_task"] == "1"
    for way in ("print", "the first stream", "descriptor", "subprocess", "C", "exit handler", "call"):
        assert f"by {way}" in done.stderr


def test_prints_move_only_under_json_and_only_for_that_command(tmp_path, capfd):
    problem = write_problem(tmp_path, TASK + "\nimport os; print('by print'); os.write(1, b'by descriptor')")
    words = ["data", "info", str(tmp_path / "logs"), "--problem", str(problem)]
    assert main([*words, "--json"]) == 0
    out, err = capfd.readouterr()
    assert json.loads(out)["episodes"] == 12
    assert "by print" in err and "by descriptor" in err

    assert main(words) == 0
    out, err = capfd.readouterr()
    assert "by print" in out and "by descriptor" in out and not err


def test_help_stays_on_standard_output(capsys):
    with pytest.raises(SystemExit):
        main(["list", "--json", "--help"])
    assert "--json" in capsys.readouterr().out
