"""What a knowledge base holds, for `status` and `versions`."""

from dataclasses import asdict

from kb_distill.core.results import Status, VersionInfo
from kb_distill.core.settings import Settings
from kb_distill.monitoring.drift import drift
from kb_distill.store import Store
from kb_distill.store.people import detached
from kb_distill.store.removal import removed_but_seen
from kb_distill.store.versions import (
    STARTER,
    active_version,
    is_outdated,
    read_version,
    version_names,
)


def status(store: Store) -> Status:
    with store.transaction(write=False):
        state, (name, version) = store.state, active_version(store) or (None, None)
        shown = version
        if name == STARTER:  # the latest student's scorecard tells why that is not active
            shown = read_version(store, names[-1]) if (names := version_names(store)) else None
        models = {role: ref.name for role, ref in state.models.items() if role != "reranker"}
        licences, epochs = state.licences, state.training.get("epochs", Settings.epochs)
        return Status(
            documents=len(store.documents()),
            chunks=len(store.chunks()),
            labelled_chunks=len(store.labellings()),
            pairs=len(store.pairs()),
            active_version=state.active_version,
            dropped=store.drops(),
            models=models,
            threshold=version.threshold if version else None,
            scorecard=shown.scorecard if shown else None,
            calibration=asdict(version.calibration) if version else None,
            licences={role: licences[model] for role, model in models.items() if model in licences},
            seen_removed=removed_but_seen(store, version) if version else [],
            outdated=is_outdated(store, version) if version else False,
            drift=drift(store),
            unfinished=bool(store.requests_due()) or not (shown and shown.is_finished(epochs)),
            detached_pairs=len(detached(store)),
            starter=name == STARTER,
            question_to_try=question_to_try(store),
        )


def question_to_try(store: Store) -> str | None:
    """A pair's that was held out, if there is one."""
    pairs = [pair for pair in store.pairs() if pair.kind in ("task", "fact") and not pair.by_people]
    if pairs:
        return min(pairs, key=lambda pair: (pair.split == "train", pair.kind != "task")).question
    return "What is this about?" if store.documents() else None


def list_versions(store: Store) -> list[VersionInfo]:
    return [
        VersionInfo(
            name=name,
            active=name == store.state.active_version,
            created=version.created,
            student=version.student.name,
            teacher=version.teacher.name,
            pairs=len(version.recipe.pairs),
            threshold=version.threshold,
            scorecard=version.scorecard,
            outdated=is_outdated(store, version),
        )
        for name in version_names(store)
        for version in [read_version(store, name)]
    ]
