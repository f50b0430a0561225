"""Sets a student's threshold anew, on the user's own questions or on the held-out pairs."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace

from kb_distill.answering.answerer import Answerer
from kb_distill.answering.evidence import Search
from kb_distill.answering.routing import DOUBTFUL, best_relevance
from kb_distill.errors import KBError
from kb_distill.evaluation.calibration import calibrate
from kb_distill.evaluation.held_out import Trial, draw_trials, masked_search, outcomes, run_trials
from kb_distill.material import Material
from kb_distill.question_file import Question
from kb_distill.store import Store
from kb_distill.versions import (
    find_version,
    new_draft,
    now,
    publish,
    trained_chunks,
    version_folder,
)


def recalibrate(
    store: Store, answerer: Answerer, questions: Sequence[Question], max_error: float | None
) -> str:
    """Publishes the active student again as a new version, and returns its name."""
    active = name, version = find_version(store, None)
    if questions:
        trials = [Trial(question.question, question.answers) for question in questions]
        search: Search = answerer.retriever.search
    else:
        material, seen = Material(store), trained_chunks(store, version)
        trials = [t for t in draw_trials(material, 0) if t.chunk not in seen]
        search = masked_search(answerer.retriever, material)
    if not trials:
        raise KBError(f"No pairs were held out from {name}. Give a file of your own questions.")
    readers = {role: answerer.reader(role, active) for role in ("student", "teacher")}
    trials = run_trials("Calibrating", trials, readers, search, math.inf)
    # The student never answers the others unaided, whatever its threshold.
    trials = [trial for trial in trials if best_relevance(trial.hits) >= DOUBTFUL]
    calibration = calibrate(outcomes(trials), "questions" if questions else "pairs", max_error)
    draft = shutil.copytree(version_folder(store.folder, name), new_draft(store.folder))
    # The cascade's figures were for the old threshold.
    card = version.scorecard and {
        key: version.scorecard[key] for key in ("questions", "base", "student", "teacher")
    }
    changed = {"threshold": calibration.threshold, "calibration": asdict(calibration)}
    version = replace(version, scorecard=card, created=now(), **changed)  # type: ignore[arg-type]
    return publish(store, draft, version, active=True)
