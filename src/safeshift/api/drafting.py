"""Start a problem of your own."""

from dataclasses import dataclass
from pathlib import Path

from safeshift.core.errors import require_unused
from safeshift.core.writing import drafted
from safeshift.data.files import Patterns, find, listed
from safeshift.problems.draft import draft
from safeshift.sims.layouts import layout_of
from safeshift.sims.mjcf_file import read_mjcf


@dataclass(frozen=True)
class Drafted:
    problem: Path
    task: Path
    unmatched: list[str]
    """The groups of columns that could not be guessed."""


def init(*, mjcf: str | Path, logs: Patterns, out: str | Path = ".") -> Drafted:
    """Draft problem.toml and task.py in the folder `out`, from a model and the header of its logs."""
    files = Path(out, "problem.toml"), Path(out, "task.py")
    for file in files:
        require_unused(file, empty_folder=False)
    *texts, unmatched = draft(Path(mjcf), layout_of(read_mjcf(Path(mjcf))), listed(logs), find(logs), Path(out))
    with drafted(Path(out)) as folder:
        for file, text in zip(files, texts, strict=True):
            (folder / file.name).write_text(str(text), encoding="utf-8")
    return Drafted(*files, unmatched)
