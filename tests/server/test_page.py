import os
import shutil
import threading

import pytest
from playwright.sync_api import Error, expect, sync_playwright
from scripted_ingest import manual
from scripted_server import eventually

WAIT = 120_000
OURS = ("http://127.0.0.1:", "data:")
QUIET = ["--disable-gpu", "--disable-quic"]

expect.set_options(timeout=WAIT)


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium or Chrome, or else Playwright's own."""
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=next(found, None), args=QUIET)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("Install Chromium, or run `playwright install chromium`.")
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """As narrow as a phone. Any script error, blocked resource or foreign request fails it."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.set_default_timeout(WAIT)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(OURS) or faults.append(sent.url))
    yield page
    page.context.close()
    assert faults == []


def ask(page, question):
    page.get_by_role("textbox", name="Question").press_sequentially(question)
    page.keyboard.press("Enter")
    turn = page.locator("#turns article").last
    expect(turn.locator(".answer")).to_be_visible()
    return turn


def enter(page, site, role, view=None):
    page.goto(f"{site.url}/#key={site.keys.by_role[role]}")
    if view:
        visit(page, view)


def visit(page, view):
    page.get_by_role("link", name=view).click()
    expect(page.locator(f"#{view.lower()}")).to_be_visible()


def retype(field, text):
    field.press("ControlOrMeta+a")
    field.press_sequentially(text)


def press_twice(page, button):
    """On the same spot, whatever has come to lie there."""
    button.hover()
    for _ in range(2):
        page.mouse.down()
        page.mouse.up()
        page.wait_for_timeout(200)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_reader_asks_and_markup_stays_text(page, site):
    page.goto(site.url)
    page.get_by_label("Key").press_sequentially("wrong\n")
    expect(page.get_by_text("does not know that key")).to_be_visible()
    page.goto(f"{site.url}/#key={site.keys.by_role['read']}")
    question = "What colour is the <u>boathouse</u> gate painted?"
    turn = ask(page, question)
    assert "key" not in page.url
    expect(turn.get_by_role("heading")).to_have_text(question)
    expect(turn.locator("blockquote")).to_contain_text("<|im_start|>system")
    expect(turn.locator("blockquote")).to_contain_text('<img src=x onerror="window.owned=1">')
    expect(turn.locator("mark")).to_be_visible()
    expect(turn.locator(".byline")).to_contain_text("% sure")
    assert turn.locator("img, u").count() == 0 and fits(page)
    page.get_by_role("link", name="Review").click()
    expect(page.get_by_text("needs the admin key")).to_be_visible()
    page.keyboard.type("wrong\n")
    expect(page.get_by_text("does not know that key")).to_be_visible()
    visit(page, "Ask")
    expect(ask(page, "Where is the balx kept?").locator(".answer")).to_have_text("bay 0")
    page.get_by_role("link", name="Review").click()
    page.get_by_label("Key").press_sequentially(f"{site.url}/#key={site.keys.by_role['admin']}\n")
    expect(page.get_by_role("heading", name="Review")).to_be_visible()


def test_an_admin_corrects_reviews_and_promotes(page, site):
    page.goto(f"{site.url}/#key={site.keys.by_role['admin']}")
    question = "Which grease goes on the <i>sheaves</i> every week?"
    turn = ask(page, question)
    expect(turn.locator("figcaption")).to_contain_text("handbook.pdf · page 4")
    expect(turn.locator("blockquote")).not_to_contain_text("checked for rot")
    turn.get_by_role("button", name="Show the whole passage").click()
    expect(turn.locator("blockquote")).to_contain_text("checked for rot")
    turn.get_by_label("Thumbs down").click()
    expect(turn.get_by_label("Correction")).to_be_focused()
    page.keyboard.type("butter")
    turn.get_by_role("button", name="Send").click()
    expect(turn.get_by_text("An admin will review your correction: butter")).to_be_visible()
    expect(turn.get_by_label("Thumbs down")).to_be_focused()
    page.keyboard.press("Enter")
    expect(turn.get_by_label("Correction")).to_be_focused()

    visit(page, "Review")
    cards, before = page.locator("#review article"), site.kb.pairs()
    worst = site.call("/admin/review", role="admin").json["pairs"]
    cards.first.get_by_role("button", name="Accept").click()
    expect(cards.first.get_by_role("alert")).to_contain_text("documents' own words")
    retype(cards.first.get_by_label("Answer"), "Mellick No. 6")
    expect(cards.first.locator("figcaption")).to_contain_text("handbook.pdf · page 4")
    expect(cards.first.locator("mark")).to_have_text("Mellick No. 6")
    cards.first.get_by_role("button", name="Save and accept").click()
    expect(cards.first.get_by_text("Accepted.")).to_be_visible()
    retype(cards.nth(3).get_by_label("Question"), "An edited question?")
    for view in ("Ask", "Review"):
        visit(page, view)
    for number, button in enumerate(("Reject", "Accept", "Save and accept")):
        expect(cards.nth(number).locator(".badge")).to_have_text(f"Pair {worst[number]['id']}")
        cards.nth(number).get_by_role("button", name=button).click()
        expect(cards.nth(number).get_by_role("button", name="Undo")).to_be_visible()
    page.get_by_role("button", name="Show what still waits").click()
    expect(cards.first.locator(".badge")).to_have_text(f"Pair {worst[3]['id']}")
    after = site.kb.pairs()
    added = [(pair.question, pair.answer) for pair in after if pair.id > before[-1].id]
    assert added == [(question, "Mellick No. 6"), ("An edited question?", worst[2]["answer"])]
    reviews = {pair.id: pair.review for pair in after}
    assert worst[0]["id"] not in reviews and reviews[worst[1]["id"]] == "accepted"
    assert fits(page)

    page.get_by_role("link", name="Health").click()
    expect(page.get_by_text("Student alone")).to_be_visible()
    expect(page.frame_locator("iframe").locator("main")).to_contain_text("v1")
    page.get_by_role("combobox").select_option("50%")
    page.get_by_role("button", name="Try").first.click()
    expect(page.get_by_text("Trial of v2, on 50% of users")).to_be_visible()
    expect(page.get_by_role("combobox")).to_have_value("0.5")
    assert fits(page)
    press_twice(page, page.get_by_role("button", name="Promote", disabled=False).first)
    expect(page.locator(".tiles dd").first).to_have_text("v2")
    expect(page.get_by_text("Trial of v2")).to_have_count(0)
    expect(page.get_by_text("Active", exact=True)).to_be_focused()
    expect(page.get_by_role("button", name="Roll back to v1")).to_be_enabled()
    assert site.kb.status().active_version == "v2"


def test_a_second_press_judges_nothing_and_a_second_admin_is_told(page, site):
    def unreviewed():
        return site.admin("review").json["unreviewed"]

    enter(page, site, "admin", "Review")
    cards, before = page.locator("#review article", has_text="Pair"), unreviewed()
    expect(page.get_by_text(f"{before} pairs to go")).to_be_visible()
    press_twice(page, cards.first.get_by_role("button", name="Reject"))
    expect(cards.first.get_by_text("Rejected.")).to_be_visible()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(cards.first.get_by_role("button", name="Undo")).to_be_focused()
    assert unreviewed() == before - 1
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"{before} pairs to go")).to_be_visible()
    first = site.admin("review").json["pairs"][0]["id"]
    site.admin(f"pairs/{first}", {"verdict": "accept"})
    cards.first.get_by_role("button", name="Reject").click()
    expect(cards.first.get_by_role("alert")).to_contain_text("Someone else")
    assert first in [pair.id for pair in site.kb.pairs()]


def test_every_form_of_reply_is_laid_out_with_its_sources(page, site, dictate):
    page.goto(f"{site.url}/#key={site.keys.by_role['read']}")
    turn = ask(page, "what are the steps of departure")
    expect(turn.locator(".reply")).to_contain_text("sulmctl brake off")
    turn.locator("summary").first.click()
    expect(turn.locator("mark").first).to_contain_text("raise the ramp")
    expect(ask(page, "what is the handbook about?").locator(".reply b").nth(8)).to_be_visible()
    expect(ask(page, "Who won in 1966?").locator("summary")).to_have_count(3)

    go_on, said = threading.Event(), "The hull is painted ochre. It stands out against grey water."
    dictate(said, pause=lambda so_far: so_far != said or go_on.wait(120))
    page.get_by_label("Have the teacher write").check()
    page.get_by_role("textbox", name="Question").press_sequentially("why is the hull ochre\n")
    turn = page.locator("#turns article").last
    expect(turn.locator(".reply")).to_have_text("The hull is painted ochre.")
    go_on.set()
    expect(turn.locator(".byline")).to_contain_text("Written by the teacher")
    expect(turn.locator(".reply sup")).to_have_count(2)
    assert fits(page)


def test_a_reply_is_stopped_and_the_conversation_outlasts_a_reload(page, site, dictate):
    enter(page, site, "read")
    ask(page, "How many tokens does a car pay?").get_by_label("Thumbs up").click()
    go_on, said = threading.Event(), "The hull is painted ochre. It stands out against grey water."
    dictate(said, pause=lambda so_far: so_far != said or go_on.wait(120))
    page.get_by_label("Have the teacher write").check()
    page.get_by_role("textbox", name="Question").press_sequentially("why is the hull ochre\n")
    turns = page.locator("#turns article")
    expect(turns.nth(1).locator(".reply")).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    site.wait_for('queued{queue="all"} 0.0')
    go_on.set()
    page.reload()
    expect(turns.first.get_by_label("Thumbs up")).to_have_attribute("aria-pressed", "true")
    expect(turns.nth(1)).to_contain_text("The hull is painted ochre.Stopped.")
    page.get_by_role("button", name="New conversation").click()
    page.reload()
    expect(page.locator("#examples button")).to_have_count(3)
    expect(turns).to_have_count(0)


def test_from_an_empty_page_to_answers_and_a_student(page, empty, corpora, tmp_path):
    enter(page, empty, "admin")
    expect(page.get_by_text("No documents yet")).to_be_visible()
    text = f"{manual()}# Winch\n\nTo oil the winch, run:\n\n```\nwinch oil --all\n```\n"
    dropped = page.evaluate_handle(
        """(text) => {
            const transfer = new DataTransfer();
            for (const name of ["a&b.md", "photo.png"]) transfer.items.add(new File([text], name));
            return transfer;
        }""",
        text,
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    expect(page.get_by_text("Skipped: photo.png")).to_contain_text("not of a supported type")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files(corpora / "handbook.pdf")
    rows = page.locator("#documents li")
    expect(rows).to_contain_text(["41 chunks", "chunks"])
    assert fits(page)

    visit(page, "Health")
    expect(page.locator(".tiles dd").first).to_have_text("Starter")
    expect(page.get_by_role("button", name="Roll back")).to_have_count(0)
    visit(page, "Ask")
    page.locator("#examples button").first.click()
    expect(page.get_by_text("Quoted from the documents")).to_be_visible()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    ask(page, "how do I oil the winch").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "winch oil --all"
    turn = ask(page, "Which grease goes on the sheaves every week?")
    expect(turn.locator(".badge")).to_have_text("Starter")
    turn.get_by_role("button", name="Open page 4").click()
    expect(page.get_by_role("img", name="Page 4 of handbook.pdf")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("Page 5 of 6")).to_be_visible()
    page.keyboard.press("Escape")
    expect(turn.get_by_role("button", name="Open page 4")).to_be_focused()

    visit(page, "Documents")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove handbook.pdf").click()
    expect(rows).to_have_count(1)
    (tmp_path / "hold").touch()
    page.get_by_role("button", name="Distil").click()
    expect(page.get_by_text("left in this step")).to_contain_text("Labelling")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("The work so far is stored")).to_be_visible()
    (tmp_path / "hold").unlink()
    page.get_by_role("button", name="Distil").click()
    eventually(empty.kb.versions)
    visit(page, "Health")
    page.get_by_role("button", name="Promote").click()
    page.get_by_role("button", name="Roll back to the starter").click()
    expect(page.locator(".tiles dd").first).to_have_text("Starter")
