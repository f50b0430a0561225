import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.core.chunk import Chunk
from kb_distill.teaching import checks
from kb_distill.teaching.requests import choose_requests
from kb_distill.text.intent import asks_yes_or_no, intent_of
from kb_distill.text.keywords import Keywords
from kb_distill.text.language import detect_language, main_language
from kb_distill.text.matching import contains, is_yes_or_no
from kb_distill.text.prompting import Prompts, parse_draft
from kb_distill.text.question_words import in_its_language
from kb_distill.text.sentences import sentence_spans

TEXTS = {
    "en": "The ferry crosses the river every hour, and it carries twelve cars.",
    "de": "Die Fähre überquert den Fluss jede Stunde und befördert dabei zwölf Autos.",
    "fr": "Le bac traverse la rivière toutes les heures et transporte douze voitures.",
    "pl": "Prom przepływa przez rzekę co godzinę i przewozi dwanaście samochodów.",
    "ru": "Паром пересекает реку каждый час и перевозит двенадцать автомобилей.",
    "hi": "नौका हर घंटे नदी पार करती है और बारह कारों को ले जाती है।",
    "ko": "나룻배(渡船)는 매시간 강을 건너며 자동차 열두 대를 실어 나릅니다.",
    "ja": "渡船は毎時間川を渡り、自動車を十二台運びます。",
    "zh": "渡轮每小时过河一次，可用 sulmctl load 装载十二辆汽车。",
}
LISTING = "x = foo_bar(1, 2); /usr/lib/a.so --dry-run 0x1f\n" * 40


@pytest.mark.parametrize("language", TEXTS)
def test_each_language_is_told_from_the_others(language):
    assert detect_language(TEXTS[language]) == language
    assert main_language([LISTING, TEXTS[language]]) == language


@given(st.sampled_from([*TEXTS]), st.sampled_from([*TEXTS]), st.integers(3, 9), st.randoms())
def test_the_bulk_decides_in_any_order(bulk, stray, copies, rng):
    texts = [TEXTS[stray], LISTING, *[TEXTS[bulk]] * copies]
    rng.shuffle(texts)
    assert main_language(texts) == bulk


def test_english_must_outweigh_all_the_others_together():
    assert main_language([*[TEXTS["en"]] * 3, *[TEXTS["de"]] * 2, TEXTS["fr"], TEXTS["pl"]]) == "de"
    assert main_language([LISTING, "", "\ud800\0"]) == "en"


def test_keywords_are_stemmed_in_their_own_language():
    texts = ["Die Häuser der Stadt", "Die Brücken der Stadt"]
    assert Keywords(texts, "de").scores("die Brucke").nonzero()[0].tolist() == [1]
    assert Keywords(texts, "de").scores("Haus").nonzero()[0].tolist() == [0]
    assert not Keywords(texts).scores("Haus").any()


@pytest.mark.parametrize(
    ("language", "part"), [("ja", "運び"), ("ko", "나룻배"), ("ko", "강"), ("hi", "नदी")]
)
def test_words_are_found_in_other_scripts(language, part):
    assert contains(TEXTS[language], part)
    assert Keywords([TEXTS["en"], TEXTS[language]], language).scores(part)[1] > 0


@pytest.mark.parametrize(
    ("question", "wants"),
    [
        ("Wer baute sie?", "fact"),
        ("Was kostet ein Ticket?", "fact"),
        ("In welchem Jahr wurde die Fähre gebaut?", "fact"),
        ("Ist die Fähre rot oder ist sie blau?", "fact"),
        ("Fährt die Fähre auch im Winter?", "yes or no"),
        ("Was ist Ebbe?", "explanation"),
        ("Warum fährt sie bei Nebel nicht?", "explanation"),
        ("Wie löse ich die Bremse?", "steps"),
        ("Die Bremse lässt sich nicht lösen", "steps"),
        ("Combien de voitures transporte le bac ?", "fact"),
        ("Est-ce que le bac circule en hiver ?", "yes or no"),
        ("¿Cómo puedo soltar el freno?", "steps"),
        ("渡船は何台運びますか", "fact"),
        ("なぜ船は赤いのですか？", "explanation"),
        ("Ile samochodów przewozi prom przez rzekę?", "fact"),
        ("Was Napoleon born in Corsica?", "yes or no"),
        ("Women and dogs allowed?", "steps"),
    ],
)
def test_questions_in_other_languages(question, wants):
    assert intent_of(question).wants == wants
    assert asks_yes_or_no(question) == (wants == "yes or no")


def test_yes_and_no_in_other_languages():
    assert all(map(is_yes_or_no, ["Ja", "nein.", "Oui", "Sí", "Нет", "いいえ", "はい。"]))
    assert not any(map(is_yes_or_no, ["SIM", "Si", "Ja, im Mai", "DA"]))
    assert in_its_language("no", "Fährt die Fähre auch im Winter?") == "Nein"
    assert in_its_language("no", "Does it sail in winter?") == "no"


@pytest.mark.parametrize(("language", "name"), [("de", "German"), ("ja", "Japanese")])
def test_the_teacher_is_told_which_language_to_write(language, name):
    chunk, prompts = Chunk(TEXTS[language], None), Prompts()
    request = choose_requests(chunk, 1, random.Random(0))[0]
    for messages in (
        prompts.ask(None, request.excerpt, request.kind, request.word, request.language),
        prompts.write([chunk], "?"),
        prompts.reword(TEXTS[language]),
    ):
        assert messages[-1].content.endswith(f"\nWrite in {name}.")
    assert "Write in" not in prompts.write([Chunk(TEXTS["en"], None)], "?")[-1].content


def test_german_drafts():
    chunk = Chunk(TEXTS["de"], None)
    assert "Was" in {request.opener for request in choose_requests(chunk, 9, random.Random(0))}
    draft = parse_draft("Question: Was befördert die Fähre?\nAntwort: zwölf Autos")
    assert checks.check_draft(*draft, chunk) is None
    assert checks.check_draft("What does the ferry carry?", "zwölf Autos", chunk) == checks.FOREIGN


def test_an_ordinal_does_not_end_a_sentence():
    sentences = ["Am 3. Oktober kam Ludwig XIV. an.", "Es waren 12.", "Sie fuhren im 18. Boot."]
    text = " ".join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == sentences
