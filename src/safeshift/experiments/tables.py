"""All the tables and plots that a folder of records gives."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from safeshift.core.errors import InputError, lookup
from safeshift.experiments import formats, meta_tables, sim_to_real_tables
from safeshift.experiments.plots import draw_all
from safeshift.experiments.records import Record, read_records
from safeshift.experiments.summary import Mean, Row, Table, grouped

FORMATS = {"markdown": formats.markdown, "latex": formats.latex, "csv": formats.tidy_csv}


def table(folder: str | Path, *, format: str = "markdown", plots: str | Path | None = None) -> str:
    """The tables of every experiment that `folder` has records of. With `plots`, PNG files are drawn in that folder."""
    write, records = lookup("format", format, FORMATS), read_records(Path(folder))
    if not records:
        raise InputError(f"{folder} holds no records; `bench --out` makes them")
    simulated = [record for record in records if record.job.kind == "sim_to_real"]
    text = write([*sim_to_real_tables.tables(simulated), *meta_tables.tables(records), *_provenance(records)])
    drawn = {} if plots is None else draw_all([record for record in records if record.error is None], Path(plots))
    if drawn and format == "markdown":
        text += "\n## Plots\n" + "".join(f"\n![{title}]({quote(file.as_posix())})\n" for title, file in drawn.items())
    return text


def _provenance(records: Sequence[Record]) -> list[Table]:
    def origin(record: Record) -> tuple[str, ...]:
        return tuple(str(record.origin.get(name) or "unknown") for name in ("commit", "safeshift", "jax", "mujoco"))

    sources = [
        Row(key, {"Runs": Mean(len(own))})
        for key, own in sorted(grouped([record for record in records if record.error is None], origin).items())
    ]
    failures = [Row((record.job.name, record.error), {}) for record in records if record.error]
    tables = [
        Table("Failed runs", "", ("Run", "Error"), failures),
        Table("Sources", "", ("Commit", "safeshift", "JAX", "MuJoCo"), sources),
    ]
    return [each for each in tables if each.rows]
