"""Reading a problem's logs, and stopping at a convention that problem.toml does not state."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from safeshift.core.errors import InputError
from safeshift.data.files import is_table
from safeshift.data.logs import LogFormat, alike, read_logs, readings_of
from safeshift.data.resampling import Recorded, resampled
from safeshift.problems.conventions.findings import Inspection
from safeshift.problems.conventions.wording import differing_lines, interface_notes
from safeshift.problems.rows import Rows
from safeshift.problems.simulators import actuator_limits

MOST_FINDINGS = 8


class ConventionError(InputError):
    """The logs seem to be in another convention than the problem says."""

    mended: LogFormat
    """The form that reads them without this error."""


@dataclass(frozen=True, eq=False)
class LogReader:
    files: Sequence[Path]
    rows: Rows
    period: float | None
    """That of earlier logs."""

    def read(self, form: LogFormat) -> Recorded:
        try:
            recorded = self._checked(form)
        except InputError:
            if error := self._explanation(form):
                raise error from None
            raise
        inspection = self._inspection(recorded, form)
        if error := self._error(form, inspection):
            raise error
        warnings = [f"{x.sentence} The problem says otherwise, and is followed." for x in inspection.overruled]
        warnings += inspection.lags()
        return replace(recorded, notes=[*recorded.notes, *warnings, *interface_notes(form)], warnings=warnings)

    def _explanation(self, form: LogFormat) -> ConventionError | None:
        """To the reader's checks a wrong convention can look like wrong units. It is that, if its mend passes them."""
        with suppress(InputError):
            if error := self._error(form, self._inspected(form)):
                self._checked(error.mended)
                return error
        return None

    def _inspection(self, recorded: Recorded, form: LogFormat) -> Inspection:
        return Inspection(recorded.stretches, self.rows, form.for_file(self.files[0]))

    def _checked(self, form: LogFormat) -> Recorded:
        rows, limits = self.rows, actuator_limits(self.rows.simulator)
        return read_logs(self.files, rows.layout, limits, rows.model(rows.simulator), form, period=self.period)

    def _inspected(self, form: LogFormat) -> Inspection:
        """Without the checks of what the columns mean."""
        parts = []
        for group in alike(self.files):
            readings = readings_of(group, self.rows.layout, form, None, self.period)
            readings.check_rows()
            parts.append(resampled(readings, None))
        return self._inspection(Recorded.join(parts), form)

    def _error(self, form: LogFormat, inspection: Inspection) -> ConventionError | None:
        """One fault can hide another, so the logs are read again with each mend."""
        if not (objections := inspection.objections):
            return None
        as_it_is = form.model_copy(update={key: x for each in objections for key, x in each.as_it_is.items()})
        findings = objections[:1]
        if tables := all(map(is_table, self.files)):
            while len(findings) < MOST_FINDINGS and (found := self._inspected(findings[-1].mended).objections):
                findings.append(found[0])
            remedy = f"To read them so, put in problem.toml:\n{differing_lines(form, findings[-1].mended)}"
        else:
            remedy = "A dataset is read as it is, so mend the file."
        files = f"{self.files[0]}{f' and {len(self.files) - 1} more' * (len(self.files) > 1)}"
        error = ConventionError(
            f"{files}: {' '.join(each.sentence for each in findings)} {remedy}\n"
            "Nothing trains until then. If the logs are right as they are, say so with:\n"
            f"{differing_lines(form, as_it_is)}"
        )
        error.mended = findings[-1].mended if tables else as_it_is
        return error
