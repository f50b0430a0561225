"""Settles which models an ingest uses, and that their licences allow it."""

from pathlib import Path

from kb_distill.errors import KBError
from kb_distill.models.hardware import gpu_gigabytes
from kb_distill.models.hub import ModelRef, pin
from kb_distill.models.licences import OWN_CHOICE, Licence, read_licence, require_consent
from kb_distill.progress import listed, say
from kb_distill.remote.consent import clean_url, confirm
from kb_distill.settings import Settings
from kb_distill.store import Store

# The reranker is no setting: the rule for declining reads its own scale of relevance.
_BY_LANGUAGE = {
    "en": {
        "teacher": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "student": "HuggingFaceTB/SmolLM2-360M-Instruct",
        "embedder": "intfloat/e5-small-v2",
        "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    },
    "zh": {
        "teacher": "Qwen/Qwen3-1.7B",
        "student": "Qwen/Qwen3-0.6B",
        "embedder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "reranker": "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
    },
}
# For either language, by the least GPU memory in GB that holds both in 16 bits with room to work.
_BY_GPU = {
    40: {"teacher": "Qwen/Qwen3-14B", "student": "Qwen/Qwen3-1.7B"},
    22: {"teacher": "Qwen/Qwen3-8B", "student": "Qwen/Qwen3-0.6B"},
    12: {"teacher": "Qwen/Qwen3-4B-Instruct-2507", "student": "Qwen/Qwen3-0.6B"},
}
_DISTILLING = ("teacher", "student")


def default_models(language: str, gigabytes: float) -> dict[str, str]:
    larger = next((models for least, models in _BY_GPU.items() if gigabytes >= least), {})
    return _BY_LANGUAGE[language] | larger


def choose_models(store: Store, settings: Settings, language: str) -> dict[str, ModelRef]:
    """Each model as named now, else as last used here, else the default; fetched if needed."""
    turned_chinese = language == "zh" and store.get("language") != "zh"
    models = {}
    for role, default in default_models(language, gpu_gigabytes()).items():
        last = ModelRef(**(store.get(role) or {"name": default}))
        if turned_chinese and last.name == _BY_LANGUAGE["en"][role]:
            last = ModelRef(default)
        named = getattr(settings, role, None)
        if named and Path(named).is_dir():
            named = str(Path(named).resolve())
        models[role] = ModelRef(str(named)) if named and named != last.name else last
    if settings.teacher_url:
        models["teacher"] = _served(store, settings.teacher_url, settings.teacher)
    used = [role for role in models if not (settings.index_only and role in _DISTILLING)]
    licences = {} if settings.index_only else _check_licences(store, settings, models)
    needed = [role for role in used if not models[role].url]
    models |= dict(zip(needed, pin([models[role] for role in needed]), strict=True))
    store.set(licences=(store.get("licences") or {}) | licences)
    return models


def _served(store: Store, address: str, name: str | None) -> ModelRef:
    from kb_distill.remote.client import Server
    from kb_distill.remote.teacher import check_server

    url = clean_url(address)
    if name is None:
        offered, last = Server(url, "").models(), (store.get("teacher") or {}).get("name")
        if len(offered) != 1 and last not in offered:
            raise KBError(
                f"Name a model with --teacher. {url} has {listed(offered, 10) or 'none'}."
            )
        name = last if last in offered else offered[0]
    check_server(Server(url, str(name)))
    confirm(store.folder, url)
    return ModelRef(str(name), url=url)


def _check_licences(
    store: Store, settings: Settings, models: dict[str, ModelRef]
) -> dict[str, str]:
    """Licences by model name. One that is on record for its model has been accepted before."""
    recorded, licences = store.get("licences") or {}, {}
    for role in _DISTILLING:
        ref = models[role]
        licence = OWN_CHOICE if ref.url else read_licence(ref)
        if licence is None:
            pin([ref])  # says what is wrong, unless the model is on disk without its card
            name = recorded.get(ref.name, "unknown")
            licence = Licence(name, True, "its model card cannot be fetched")
        if not settings.accept_licence and recorded.get(ref.name) != licence.name:
            require_consent(role, ref, licence)
        say(f"The {role} is {ref.name}. Licence: {licence.name}.")
        licences[ref.name] = licence.name
    return licences
