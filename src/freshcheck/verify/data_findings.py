"""What the migrations and the sandbox add to a run's evidence and to its report."""

from __future__ import annotations

from dataclasses import replace

from ..change.place import PlaceKind
from ..data.migrations import Problem, Standing
from ..errors import NoSandboxError
from ..evidence.observation import Observation, Result
from ..evidence.verdict import Ground
from ..proof.advice import waiver_of
from ..sides import rehearsal
from ..sides.session import DataSession
from .result import ProbeResult, crash_text
from .seen import Seen
from .target import Target


def standing(session: DataSession, target: Target) -> Standing:
    """A migration that is committed and still open can be proven too, but is not to blame."""
    found = session.standing(target.change)
    changed = {file.path for file in target.change.files}
    still_open = (state.place for state in target.unsettled)
    if any(p.kind is PlaceKind.MIGRATION and p.path not in changed for p in still_open):
        older = session.standing(target.scope.change)
        found = replace(
            found, applied=found.applied | older.applied, untold=found.untold | older.untold
        )
    return _with_rehearsals(found, session, target)


def _with_rehearsals(found: Standing, session: DataSession, target: Target) -> Standing:
    """Alembic's database does not say what it was given, so such a revision is run on a copy."""
    untold = found.untold
    paths = sorted(untold.intersection(state.place.path for state in target.unsettled))
    if not paths:
        return replace(found, applied=found.applied | untold)
    try:
        error = rehearsal.error_of(session, paths)
    except NoSandboxError as obstacle:
        return replace(found, notes=(*found.notes, f"{paths[0]} could not be run. {obstacle}"))
    if not error:
        return replace(found, applied=found.applied | untold)
    step = (
        "Fix its upgrade(), or the downgrade() that comes first, and run this again. If it is not "
        f"meant for this kind of database, run {waiver_of(paths[0])}."
    )
    reason = f"does not run on a copy of the database: {error}"
    problem = Problem(paths[0], reason, step, is_only_on_a_copy=True)
    return replace(found, problems=(*found.problems, problem))


def observations(session: DataSession) -> list[Observation]:
    """That of the migrations which a sandbox has applied, if it has."""
    survey = session.survey
    if not (session.sandbox and survey and survey.ran) or survey.crash:
        return []
    what = "the migrations"
    return [Observation(what, what, Result.PASSED, fired=frozenset(survey.fired))]


def credit(session: DataSession, seen: Seen) -> None:
    """The canaries that fired in the migrations which a sandbox applied, and their crash."""
    if session.sandbox and (survey := session.survey):
        seen.fired |= survey.fired
        seen.named |= survey.named
        if survey.crash:
            seen.crashes[survey.crash] = None


def explained(result: ProbeResult, session: DataSession, standing: Standing) -> ProbeResult:
    survey, notes = session.survey, [*standing.notes, *result.notes, *session.data_notes]
    if session.sandbox and survey:
        if result.ground is Ground.CRASHED and (crash := survey.crash):
            summary = f"{crash_text(crash)} was raised by a migration, on the sandbox's copy."
            step = f"Fix the migration {crash.path or ', '.join(survey.ran[:3])}, and run it again."
            return replace(result, summary=summary, next=step, notes=tuple(result.notes))
        if count := len(set(survey.ran)):
            notes.append(f"The sandbox applied {count} migration{'s' * (count > 1)} to its copy.")
    if result.ground is Ground.REFUSED:
        what, step = session.sandbox.refused() if session.sandbox else session.refused_on_a_side
        notes = [note for note in notes if not note.startswith(what)]
        summary = f"{what} So the failure says nothing about the edit."
        result = replace(result, summary=summary, next=step or "Leave out the sandbox.", crashes=())
    if result.ground is Ground.MIGRATION:
        problem = standing.problems[0]
        step = problem.next
        if session.resets and not (session.sandbox or problem.is_model):
            step = "Have `reset` apply the migrations anew, or use --empty."
        result = replace(result, summary=str(problem), next=step)
    return replace(result, notes=tuple(dict.fromkeys(notes)))
