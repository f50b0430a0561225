import os
import shutil
import threading

import pytest
from playwright.sync_api import Error, expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic"]

expect.set_options(timeout=15_000)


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
def page(browser, site):
    """As narrow as a phone. Any script error, blocked resource or foreign request fails it."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.set_default_timeout(15_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(site.url) or faults.append(sent.url))
    yield page
    page.context.close()
    assert faults == []


def ask(page, question):
    page.get_by_role("textbox", name="Question").press_sequentially(question)
    page.keyboard.press("Enter")
    turn = page.locator("#turns article").last
    expect(turn.locator(".answer")).to_be_visible()
    return turn


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_reader_asks_and_markup_stays_text(page, site):
    page.goto(site.url)
    page.get_by_label("Key").fill("wrong")
    page.keyboard.press("Enter")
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
    expect(turn.get_by_text("An admin will review")).to_be_visible()

    page.get_by_role("link", name="Review").click()
    cards, before = page.locator("#review article"), site.kb.pairs()
    worst = site.call("/admin/review", role="admin").json["pairs"]
    cards.first.get_by_role("button", name="Accept").click()
    expect(cards.first.get_by_role("alert")).to_contain_text("documents' own words")
    cards.first.get_by_label("Answer").fill("Mellick No. 6")
    cards.first.get_by_role("button", name="Save and accept").click()
    for pair, button in zip(worst, ("Reject", "Accept", "Save and accept"), strict=False):
        expect(cards.first.locator(".badge")).to_have_text(f"Pair {pair['id']}")
        if button == "Save and accept":
            cards.first.get_by_label("Question").fill("An edited question?")
        cards.first.get_by_role("button", name=button).click()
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
    page.get_by_role("button", name="Try").click()
    expect(page.get_by_text("Trial of v2, on 20% of users")).to_be_visible()
    assert fits(page)
    page.get_by_role("button", name="Promote").click()
    expect(page.locator(".tiles dd").first).to_have_text("v2")
    expect(page.get_by_text("Trial of v2")).to_have_count(0)
    assert site.kb.status().active_version == "v2"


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
