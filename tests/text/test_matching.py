import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.core.chunk import Chunk
from kb_distill.text.keywords import Keywords
from kb_distill.text.matching import agreement, contains, find, is_grounded, key, tokens

TEXT = (
    "Use -a or --dry-run with read.table(). Give 2.5 mg of vitamin C at -80 °C, up to 1,000 times."
    " Both x %% y and x != y work in C++, and ; ends a line. The **red** shed is Ada’s."
    r" Hold out 20\-30% by 565°C. 渡轮载12辆车。"
)


@pytest.mark.parametrize(
    "answer",
    [
        *("-a", "`--dry-run`", "read.table", "2.5 mg", "2.5mg", "−80 °C", "1000 times", "%%", "!="),
        *(";", "C++", "The red shed.", "Ada", "20-30%", "565 °C", "vitamin c", "１２辆"),
    ],
)
def test_what_a_passage_bears_out(answer):
    assert is_grounded(answer, Chunk(TEXT, None))


@pytest.mark.parametrize(
    "answer",
    [
        *("-A", "-l", "--dry", "-dry-run", "table", "25 mg", "5 mg", "80 °C", "100 times", "=="),
        *("%%%", "?", "vitamin A", "she", "2辆", "", "Give 25 mg of vitamin C at -80 °C"),
    ],
)
def test_what_it_does_not(answer):
    assert not is_grounded(answer, Chunk(TEXT, None))


def test_answers_that_differ_in_a_flag_or_a_figure_do_not_agree():
    assert agreement("-a", "-a") == agreement("The Heron.", "heron") == 1
    assert agreement("ls -a", "ls -l") == agreement("2.5 mg a day", "25 mg a day") == 0
    assert agreement("twelve cars", "twelve") == pytest.approx(2 / 3)
    assert key("What does -a do?") == key("what does -a do") != key("What does -A do?")


def test_search_sees_flags_and_operators():
    keywords = Keywords(["Use -a for hidden files.", "Use -A, too.", "x %% y is a remainder."])
    assert [keywords.scores(query).argmax() for query in ("-a", "-A", "what is %%")] == [0, 1, 2]


TEXTS = st.text("aAb1 2.,-+%!=*_\\`'\n(轮²", max_size=30) | st.text(max_size=30)


@given(TEXTS, TEXTS)
def test_agreement_is_a_symmetric_share(one, other):
    assert 0 <= agreement(one, other) == agreement(other, one) <= 1


@given(TEXTS)
def test_a_text_holds_itself_and_its_tokens_keep_their_places(text):
    assert contains(text, text) == bool(tokens(text))
    places = [place for token in tokens(text) for place in (token.start, token.end)]
    assert places == sorted(places) and all(0 <= a < b <= len(text) for a, b in find(text, text))
