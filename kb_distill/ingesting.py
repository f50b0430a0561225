"""The start of `ingest`: chooses and fetches the models, indexes, and hands over to `pipeline`."""

import time

from kb_distill.answering.answerer import Answerer
from kb_distill.documents.changes import Changes
from kb_distill.errors import KBError
from kb_distill.language import language_of
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.choice import choose_models
from kb_distill.models.roles import distils
from kb_distill.progress import say
from kb_distill.prompting import Prompts
from kb_distill.retrieval.indexing import contents, index
from kb_distill.settings import Settings, parse_budget
from kb_distill.store import Store
from kb_distill.versions import active_version
from kb_distill.workers import Workers

_REMEMBERED = ("mask", "max_error", "closed_book")


def ingest(
    store: Store, changes: Changes, settings: Settings, started: float, workers: Workers
) -> float:
    """Returns the seconds since `started`, downloads aside."""
    prompts = Prompts(store.folder / "prompts")
    languages = {language_of(c.text for c in d.chunks) for d in contents(store, changes)}
    if not languages:
        raise KBError(f"{store.folder} holds no documents. Name some: `kb-distill ingest PATH`.")
    language = "zh" if "zh" in languages else "en"
    before_downloads = time.monotonic()
    models = choose_models(store, settings, language)
    started += time.monotonic() - before_downloads
    end = started + parse_budget(settings.budget)
    if not settings.index_only:
        for role, ref in models.items():
            if distils(role) and not ref.url:
                ChatTokenizer(ref.folder())  # an unfit model fails now, and is not remembered

    index(store, changes, models, end, workers)
    chosen = {name: value for name in _REMEMBERED if (value := getattr(settings, name)) is not None}
    if chosen.get("max_error") == 1:  # any student meets that, so it stands for no bound
        chosen["max_error"] = None
    store.set(language=language, **chosen)
    if not settings.index_only:
        say("The index is ready.")
        from kb_distill.pipeline import distil

        distil(store, settings, prompts, end, workers)
        _hold_to_bound(store)
    return time.monotonic() - started


def _hold_to_bound(store: Store) -> None:
    """A new `max_error` also applies to a student that this run did not replace."""
    active = active_version(store)
    if active and active[1].calibration.get("max_error") != store.get("max_error"):
        from kb_distill.evaluation.recalibration import recalibrate

        recalibrate(store, Answerer(store), [], store.get("max_error"))
