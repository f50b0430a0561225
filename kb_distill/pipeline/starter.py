"""Builds a starter: trains on public questions, and calibrates on articles that were held out."""

import gc
import hashlib
import math
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from safetensors.torch import load, save

from kb_distill.answering.answerer import gate_of, student_reader
from kb_distill.answering.marking import read_marker, write_marker
from kb_distill.calibration.held_out import MOST, Trial, mean_f1, outcomes, run_trials
from kb_distill.calibration.threshold import calibrate
from kb_distill.core.errors import KBError
from kb_distill.core.settings import Settings, parse_budget
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.hub import ModelRef, pin
from kb_distill.pipeline.choice import default_models
from kb_distill.retrieval.encoders import Reranker, titled
from kb_distill.retrieval.search import Hit
from kb_distill.store import StoredChunk, versions
from kb_distill.store.versions import Recipe, Training
from kb_distill.text.language import language_of
from kb_distill.text.prompting import STUDENT_FILES, Prompts
from kb_distill.training.examples import reading_examples
from kb_distill.training.lessons import Lesson
from kb_distill.training.marker import fit_marker
from kb_distill.training.public import Passage, is_phrase, lessons, read_passages
from kb_distill.training.stepping import LORA
from kb_distill.training.targets import Targets
from kb_distill.training.trainer import learning_rate, train

_LORA = LORA | {"r": 8, "lora_alpha": 16}  # half the size, for about a point of F1
_PHRASES = 1 / 3  # of the marker's lessons, at most
_CARD = """\
# A starter for {student}

Built by `kb-distill starter` from {files}, whose licences apply to it: add their credits here.

{examples} examples, {epochs:g} epochs. F1 is {f1} on {questions} held-out questions, each read
against its own passage.
"""


def build_starter(
    files: Sequence[Path], out: Path, start: Path | None, most: int, marked: int, settings: Settings
) -> dict[str, str | float]:
    """Writes it to `out`, and returns what its card says.

    The adapter learns from `most` lessons, and then its marker from `marked`. Each goes on from
    the one in `start`, if there is one.
    """
    if out.exists():
        raise KBError(f"{out} exists. Give a new folder.")
    if not (most or start):
        raise KBError("With no examples, name the adapter that is to be kept: --from DIR.")
    marker = read_marker(start) if start else None
    passages = read_passages(files, settings.seed)
    held_out = [
        passage
        for passage in passages
        if passage.held_out and is_phrase(passage.questions[0].answer, passage.chunk)
    ][: MOST["calibration"]]
    taught = partial(lessons, [p for p in passages if not p.held_out], settings.seed)
    shown, marking = list(islice(taught(), most)), _for_the_marker(taught(), marked)
    if not (held_out and marking):
        raise KBError(f"{len(passages)} usable passages are too few to train and to hold some out.")
    defaults = default_models(language_of(passage.passage for passage in held_out), 0)
    student, reranker = pin(
        [ModelRef(settings.student or defaults["student"]), ModelRef(defaults["reranker"])]
    )
    now, budget = time.monotonic(), parse_budget(settings.budget)

    targets, prompts = Targets(ChatTokenizer(student.folder()), student, 1.0), Prompts()
    recipe = repr((shown, marking, student, start, replace(settings, budget="all")))
    digest = hashlib.sha256(recipe.encode()).hexdigest()[:16]
    draft = out.absolute().with_name(f"{out.name}-{digest}")  # the same command continues there
    prompts.save(STUDENT_FILES, draft / "prompts")
    checkpoint, rate = draft / "checkpoint.pt", learning_rate(from_starter=bool(start))
    if start and not shown:
        training: Training = {"examples": 0, "epochs": 0}
        for file in start.glob("adapter_*"):
            shutil.copyfile(file, draft / file.name)
    else:
        examples, end = reading_examples(shown, prompts, targets), now + 0.75 * budget
        training = train(
            student, start, examples, settings, end, checkpoint, draft, rate=rate, shape=_LORA
        )
        _halve(draft / "adapter_model.safetensors")
    gc.collect()

    shipped, reader = versions.shipped_starter(), student_reader(draft, student, draft)
    write_marker(draft, fit_marker(reader, marking, marker, 1.0, now + 0.9 * budget))
    by_question = {passage.questions[0].question: passage for passage in held_out}
    trials = [Trial(q, passage.questions[0].answers) for q, passage in by_question.items()]
    rater = Reranker(reranker)
    trials = run_trials(
        "Calibrating",
        trials,
        {"student": reader},
        lambda question, k: [_hit(question, by_question[question], rater)],
        now + budget,
        shipped.policy,
    )
    found = calibrate(outcomes(trials, shipped.policy), "public", None, gate_of(shipped))
    record = replace(shipped, recipe=Recipe(digest, []), student=student, training=training)
    record = replace(record, calibration=found, licences={}, created=versions.now())
    versions.write_record(draft, record)
    facts: dict[str, str | float] = {
        "student": Path(student.name).name,
        "files": ", ".join(file.name for file in files),
        "examples": training["examples"],
        "epochs": training["epochs"],
        "questions": len(trials),
        "f1": mean_f1(trials, "student"),
    }
    (draft / "README.md").write_text(_CARD.format(**facts), encoding="utf-8")
    shutil.rmtree(versions.cache_folder(draft, draft.name).parent, ignore_errors=True)
    checkpoint.unlink(missing_ok=True)
    draft.rename(out)
    return facts


def _halve(weights: Path) -> None:
    """A starter is made to be passed on, and 16 bits hold more than the merged model keeps."""
    tensors = load(weights.read_bytes())
    weights.write_bytes(save({name: tensor.half() for name, tensor in tensors.items()}))


def _for_the_marker(every: Iterable[Lesson], most: int) -> list[Lesson]:
    """Only an answer of whole sentences shows how far a reply should run, so most are of those."""
    left, chosen = {True: math.ceil(most * _PHRASES), False: most}, []
    for lesson in every:
        if left[lesson.pair.is_phrase] and lesson.evidence():
            left[lesson.pair.is_phrase] -= 1
            chosen.append(lesson)
        if len(chosen) == most:
            break
    return chosen


def _hit(question: str, passage: Passage, reranker: Reranker) -> Hit:
    chunk = StoredChunk(**vars(passage.chunk), id=hash(passage.passage), doc="", digest="")
    (relevance,) = reranker.relevance(question, [titled(chunk)])
    return Hit(chunk, 0.0, float(relevance), lambda texts: reranker.relevance(question, texts))
