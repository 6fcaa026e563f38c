"""One assessment: the given trials join those that the run keeps, and the verdict on all of them is kept too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from safeshift.control.controller import Deployed
from safeshift.core.errors import InputError
from safeshift.data.recordings import Recording
from safeshift.runs.account import Entry
from safeshift.runs.directory import Run
from safeshift.runs.measurements import Measurement, Which, is_writable, keep, keep_restart, of_campaign, restarts_of
from safeshift.runs.results import Evaluation, Rules
from safeshift.runs.trials.background import Background
from safeshift.runs.trials.campaign import FILE, Kept, read_kept, with_given, write_kept
from safeshift.runs.trials.evidence import Evidence


class Given(NamedTuple):
    recordings: Sequence[Recording]
    files: Sequence[Entry]
    notes: Sequence[str]
    """What was decided in reading them."""


def assess_campaign(
    subject: Run,
    controllers: Mapping[Which, Deployed],
    background: Background,
    rules: Rules | None,
    given: Given,
    trust_logs: bool,
    restart: str | None,
) -> Evaluation:
    """Nothing is written unless all of the trials can be judged."""
    run = subject.path
    campaign, earlier = len(restarts_of(run)) + (restart is not None), read_kept(run)
    measurements = {which: of_campaign(run, which, campaign) for which in controllers}
    if any(each.rows_kept > _rows(earlier) for some in measurements.values() for each in some):
        raise InputError(f"{run / FILE} lacks trials that were assessed before; restore it, or use --restart")
    kept, places = with_given(earlier, given.recordings, campaign, trust_logs)
    if not kept and restart is None:
        raise InputError("give the logs of at least one trial")
    if any(each.recording.state.shape[1] != len(background.layout.names) for each in kept):
        raise InputError(f"{run / FILE} holds trials with other signals than {', '.join(background.layout.groups)}")
    nothing = Recording.of_no_rows(run, len(background.layout.names), background.actions.size)
    evidence = Evidence(kept or [Kept(nothing, 0, -1, False)], places, campaign, trust_logs, background, controllers)

    def told(result: Evaluation, *notes: str) -> Evaluation:
        account = (*given.files, *result.account)
        remarks = [str(each) for each in account if each.treatment != "scored"]
        notes = (*given.notes, *remarks, *result.notes, *notes)
        # Other rules may give a limit's name to another function or threshold.
        estimates = subject.estimates if rules is None or rules.origin == "trained" else {}
        result = replace(result, account=account, notes=notes).with_estimates(estimates)
        return result.under(rules, campaign, subject.record.logged)

    results = {}
    for which in evidence.subjects:
        result = _with_earlier(evidence.verdict(which), measurements[which], rules)
        notes = {
            "The trials are of the distilled controller.": which == "distilled",
            f"{run} cannot be written, so it keeps neither these trials nor this verdict.": not is_writable(run),
        }
        results[which] = told(result, *filter(notes.get, notes))
    of_strays = evidence.of_strays()
    if is_writable(run):
        if restart is not None:
            keep_restart(run, restart, list(controllers))
        if given.recordings:
            write_kept(run, kept)
    for which, result in results.items():
        # Trials that say nothing of the controller must not pass for a measurement of it.
        if evidence.bears_on(which) and (result.episodes or measurements[which]):
            keep(run, "assess", which, result, _rows(kept))
    main = results[evidence.subjects[0]]
    return main if of_strays is None or main.verdict == "violated" else told(of_strays)


def _rows(kept: Sequence[Kept]) -> int:
    return sum(len(each.recording.clock) + 1 for each in kept)


def _with_earlier(result: Evaluation, measurements: Sequence[Measurement], rules: Rules | None) -> Evaluation:
    """A violation stands, whatever trials follow it."""
    if any(each.format_version == 1 and each.command == "assess" for each in measurements):
        note = "An earlier release assessed this run, and kept no trials. Give those again, so that they count."
        result = replace(result, notes=(*result.notes, note))
    if rules is None or rules.origin == "trained":
        alike = [each for each in measurements if not each.is_apart]
    else:
        alike = [each for each in measurements if each.result.rules and each.result.rules.sha256 == rules.sha256]
    first = next((each for each in alike if each.result.verdict == "violated"), None)
    if first is None or result.verdict == "violated":
        return result
    reason = (
        f"`{first.command}` found it so on {first.time:%Y-%m-%d}, at a mean cost of {first.result.cost_mean:.3g} in "
        f"{first.result.episodes} episodes, and that stands until `assess --restart REASON`"
    )
    return replace(result, verdict="violated", reason=reason, more_episodes_to_decide=None)
