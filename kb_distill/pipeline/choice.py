"""Settles which models an ingest uses, and that their licences allow it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kb_distill.core.errors import KBError, UnfitModel
from kb_distill.core.progress import listed, say
from kb_distill.core.settings import Settings, TrainingOptions
from kb_distill.models.chat import ChatTokenizer
from kb_distill.models.consent import clean_url, confirm, withdraw
from kb_distill.models.hardware import gpu_billions, is_out_of_memory, memory_gigabytes
from kb_distill.models.hub import ModelRef, pin, require_plain_attention
from kb_distill.models.licences import OWN_CHOICE, Licence, read_licence, require_consent
from kb_distill.retrieval.encoders import relevance_scale
from kb_distill.store import Store
from kb_distill.store.state import State, as_teachers, teachers_among

_BY_LANGUAGE = {
    "en": {
        "teacher": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "student": "HuggingFaceTB/SmolLM2-360M-Instruct",
        "embedder": "intfloat/e5-small-v2",
        "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    },
    "other": {
        "teacher": "Qwen/Qwen3-1.7B",
        "student": "Qwen/Qwen3-0.6B",
        "embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "reranker": "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    },
}
# In 8 bits it takes 3.4 GB, which a machine can spare from this many.
_LARGER_TEACHER, _LARGER_TEACHER_FROM = "HuggingFaceTB/SmolLM3-3B", 11
# Billions of weights in each teacher and a student beside it, the largest first.
_ON_A_GPU = {
    "Qwen/Qwen3-14B": 16.8,
    "Qwen/Qwen3-8B": 9.0,
    "Qwen/Qwen3-4B-Instruct-2507": 4.8,
}
_ENGLISH_ON_A_GPU = _ON_A_GPU | {_LARGER_TEACHER: 3.5, _BY_LANGUAGE["en"]["teacher"]: 2.1}
_LARGER_STUDENT = {"Qwen/Qwen3-14B": "Qwen/Qwen3-1.7B"}
_REMEMBERED = ("mask", "max_error", "closed_book", "learn_from_use")


def default_models(language: str, gpu: float, memory: float = 0) -> dict[str, str]:
    """`gpu` is the billions of weights for which it has room, and `memory` is in GB.

    English keeps its student, for the sake of the starter.
    """
    is_english = language == "en"
    models = dict(_BY_LANGUAGE["en" if is_english else "other"])
    sizes = _ENGLISH_ON_A_GPU if is_english else _ON_A_GPU
    if fitting := next((name for name, size in sizes.items() if size <= gpu), None):
        models["teacher"] = fitting
    elif is_english and memory >= _LARGER_TEACHER_FROM:
        models["teacher"] = _LARGER_TEACHER
    if not is_english:
        models["student"] = _LARGER_STUDENT.get(models["teacher"], models["student"])
    return models


def choose_models(store: Store, settings: Settings, language: str) -> dict[str, ModelRef]:
    """Each model as named now, else as last used here, else the default.

    They are fetched, but for a teacher that was not named now: `fetch_teachers` does that.
    """
    defaults = default_models(language, gpu_billions(), memory_gigabytes())
    models = {role: store.state.models.get(role, ModelRef(name)) for role, name in defaults.items()}
    if language != "en" and store.state.language == "en":  # the bulk of the text has changed
        english = {*_BY_LANGUAGE["en"].values(), _LARGER_TEACHER}
        models |= {r: ModelRef(defaults[r]) for r, ref in models.items() if ref.name in english}
    for role in ("student", "embedder", "reranker"):
        if named := getattr(settings, role):
            models[role] = _named(str(named), [models[role]])
    teachers = [models["teacher"], *store.state.teachers[1:]]
    if settings.teacher_url:
        teachers = served(settings.teacher_url, settings.teachers, store.state.teachers)
    elif settings.teachers:
        teachers = [_named(name, teachers) for name in settings.teachers]
    if len({bool(ref.url) for ref in teachers}) > 1:
        raise KBError("An ensemble is all local, or all on one server. Give --teacher-url again.")
    models |= as_teachers(list(dict.fromkeys(teachers)))
    used = [role for role in models if not (settings.index_only and _distils(role))]
    distilled = {role: models[role] for role in filter(_distils, used)}
    licences = check_licences(distilled, store.state.licences, accept=settings.accept_licence)
    later = [] if settings.teachers else [role for role in used if role.startswith("teacher")]
    needed = [role for role in used if not models[role].url and role not in later]
    for role in filter(_distils, needed):
        require_plain_attention(models[role])
    models |= dict(zip(needed, pin([models[role] for role in needed]), strict=True))
    for role in filter(_distils, needed):
        ChatTokenizer(models[role].folder())  # an unfit model fails now, and is not remembered
    if settings.reranker:
        relevance_scale(models["reranker"])
    store.update(licences=store.state.licences | licences)
    return models


def fetch_teachers(store: Store) -> None:
    if not store.state.teachers[0].url:
        store.update(teachers=pin(store.state.teachers))


def remember(store: Store, models: dict[str, ModelRef], settings: Settings, language: str) -> None:
    """The models and options, for later runs. Consent holds for the current address alone."""
    teachers, before = teachers_among(models), store.state.teachers
    if before and before[0].url and before[0].url != teachers[0].url:
        withdraw(store.folder, before[0].url)
    if settings.teacher_url and teachers[0].url:
        confirm(store.folder, teachers[0].url)
    given = {name: value for name in _REMEMBERED if (value := getattr(settings, name)) is not None}
    if given.get("max_error") == 1:  # any student meets that, so it stands for no bound
        given["max_error"] = None
    store.update(
        teachers=teachers,
        language=language,
        training={name: getattr(settings, name) for name in TrainingOptions.__annotations__},
        **{role: models[role] for role in ("student", "embedder", "reranker")},
        **given,
    )


@contextmanager
def forgetting_unfit(store: Store, before: State) -> Iterator[None]:
    """If a model cannot run here, puts back those of `before`, or else a processor's defaults."""
    try:
        yield
    except (UnfitModel, MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not is_out_of_memory(error):
            raise
        state, safe = store.state, default_models(store.state.language, 0)
        teachers = before.teachers or [ModelRef(safe["teacher"])]
        student = before.student if before.student.name else ModelRef(safe["student"])
        if not store.labellings():  # else this teacher has run
            store.update(teachers=teachers, labeller=before.labeller)
        else:
            store.update(student=student)
        remedy = "" if store.state == state else " The choice of model is not remembered."
        cause = error if isinstance(error, UnfitModel) else "Memory ran out. Choose smaller models."
        raise KBError(f"{cause}{remedy}") from error


def _distils(role: str) -> bool:
    return role == "student" or role.startswith("teacher")


def _named(name: str, last: list[ModelRef]) -> ModelRef:
    """A model that was used last time stays at the same revision."""
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    return next((ref for ref in last if ref.name == name), ModelRef(name))


def served(address: str, names: list[str], before: list[ModelRef]) -> list[ModelRef]:
    from kb_distill.models.server import Server, check_server

    url = clean_url(address)
    if not names:
        offered, last = Server(url, "").models(), [ref.name for ref in before]
        same = last and {*last} <= {*offered}
        if len(offered) != 1 and not same:
            raise KBError(
                f"Name a model with --teacher. {url} has {listed(offered, 10) or 'none'}."
            )
        names = last if same else offered
    for name in names:
        check_server(Server(url, name))
    return [ModelRef(name, url=url) for name in names]


def check_licences(
    models: Mapping[str, ModelRef], recorded: Mapping[str, str], *, accept: bool
) -> dict[str, str]:
    """Licences by model name. One that is `recorded` for its model has been accepted before."""
    licences = {}
    for role in sorted(models, key=lambda role: role == "student"):
        ref = models[role]
        licence = OWN_CHOICE if ref.url else read_licence(ref)
        if licence is None:
            pin([ref])  # says what is wrong, unless the model is on disk without its card
            name = recorded.get(ref.name, "unknown")
            licence = Licence(name, True, "its model card cannot be fetched")
        if not accept and recorded.get(ref.name) != licence.name:
            require_consent(role, ref, licence)
        say(f"The {role} is {ref.name}. Licence: {licence.name}.")
        licences[ref.name] = licence.name
    return licences
