"""Corrections and verdicts, through the routes."""

import pytest

GATE = "Who locks the boathouse gate?"


def correct(site, reply, correction=None, helpful=False):
    body = {"id": reply["id"], "helpful": helpful, "correction": correction}
    assert site.call("/feedback", body).status == 200


def listed(site, reply):
    waiting = site.admin("review").json["corrections"]
    return [item["correction"] for item in waiting if item["id"] == reply["id"]]


def everything(site):
    with site.kb.store() as store, store.transaction(write=False) as db:
        tables = ("labellings", "pairs", "rewordings", "queries")
        return [db.execute(f"SELECT * FROM {table} ORDER BY 1").fetchall() for table in tables]


def test_a_correction_outlasts_a_thumbs_down_and_a_better_one_follows_a_rejection(site):
    reply = site.ask(GATE)
    correct(site, reply, "the admiral")
    correct(site, reply)
    assert listed(site, reply) == ["the admiral"]
    site.admin(f"corrections/{reply['id']}", {"verdict": "reject"})
    correct(site, reply)
    assert listed(site, reply) == []
    correct(site, reply, "the steward")
    assert listed(site, reply) == ["the steward"]
    stale = {"verdict": "reject", "seen": "the admiral"}
    assert site.admin(f"corrections/{reply['id']}", stale).status == 409
    correct(site, reply, helpful=True)
    assert listed(site, reply) == []


def test_a_correction_goes_only_on_the_passage_that_was_chosen(site):
    reply = site.ask("Where is the balx kept?")
    correct(site, reply, "bay")
    chunks = site.admin("support", {"question": reply["question"], "answer": "bay"}).json["chunks"]
    path = f"corrections/{reply['id']}"
    other = next(chunk.id for chunk in site.kb.chunks() if chunk.doc == "handbook.pdf")
    assert site.admin(path, {"verdict": "accept", "chunk": other}).status == 409
    done = site.admin(path, {"verdict": "accept", "chunk": chunks[1]["id"]}).json
    assert [p.chunk for p in site.kb.pairs() if p.id == done["pair"]] == [chunks[1]["id"]]


@pytest.mark.parametrize(
    "verdict",
    [{"verdict": "reject"}, {"verdict": "accept"}, {"verdict": "accept", "question": "Which bay?"}],
)
def test_a_verdict_on_a_pair_is_given_once_and_undone_exactly(site, verdict):
    pair, before = site.admin("review").json["pairs"][-1], everything(site)
    undo = site.admin(f"pairs/{pair['id']}", verdict | {"seen": pair["answer"]}).json["undo"]
    after = everything(site)
    second = site.admin(f"pairs/{pair['id']}", {"verdict": "reject", "seen": pair["answer"]})
    assert second.json["error"]["code"] == "already_judged" and everything(site) == after != before
    assert site.admin(f"undo/{undo}", {}).status == 200 and everything(site) == before
    assert site.admin(f"undo/{undo}", {}).status == 404


def test_an_undo_restores_what_a_correction_replaced_but_spares_later_verdicts(site):
    held_out = next(pair for pair in site.kb.pairs() if pair.split != "train")
    reply = site.ask(held_out.question)
    correct(site, reply, f"in {held_out.answer}")
    before = everything(site)
    first = site.admin(f"corrections/{reply['id']}", {"verdict": "accept"}).json
    assert held_out.id not in [pair.id for pair in site.kb.pairs()]
    later = site.admin(f"pairs/{first['pair']}", {"verdict": "reject"}).json
    assert "later verdict" in site.admin(f"undo/{first['undo']}", {}).text
    for done in (later, first):
        site.admin(f"undo/{done['undo']}", {})
    assert everything(site) == before


def test_counts_go_past_what_is_listed(site):
    before = site.admin("review").json["unsettled"]
    for _ in range(21):
        correct(site, site.ask(GATE), "the steward")
    waiting = site.admin("review").json
    assert (len(waiting["corrections"]), waiting["unsettled"]) == (20, before + 21)
