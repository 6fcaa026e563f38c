"""What a run keeps of the rules that it was trained under."""

from safeshift.core.problem import Problem
from safeshift.problems.definition import Definition
from safeshift.problems.fingerprint import Fingerprint
from safeshift.problems.provenance import Provenance, keys_of, reads_of
from safeshift.problems.watching import checksum
from safeshift.runs import archive
from safeshift.runs.directory import CODE, PROBES, RunRecord


def recorded_rules(record: RunRecord, definition: Definition, problem: Problem) -> tuple[Provenance, dict[str, bytes]]:
    """The provenance of the rules as they have been executed, and the files for the run to keep."""
    assert record.layout is not None
    earlier = record.provenance or Provenance(keys={})
    probes = archive.encode(Fingerprint.of(definition.functions, problem, len(record.layout.names))._asdict())
    kept = definition.sources
    provenance = Provenance(
        keys=keys_of(definition.spec),
        stated_budget=earlier.stated_budget,
        files={name: checksum(content) for name, content in kept.items()},
        reads=earlier.reads | reads_of(definition),
        probes_sha256=checksum(probes),
    )
    return provenance, {f"{CODE}/{name}": content for name, content in kept.items()} | {PROBES: probes}
