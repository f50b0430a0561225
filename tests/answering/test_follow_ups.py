import pytest

from kb_distill import Turn
from kb_distill.answering.follow_ups import stand_alone


@pytest.mark.parametrize(
    ("earlier", "question", "read_as"),
    [
        (["How do I install it on Linux?"], "and on Windows?", "How do I install it on Windows?"),
        (["How do I get to the menu?"], "on Windows?", "How do I get to the menu on Windows?"),
        (
            ["What colour is the cable warden's cap?", "What about the ramp hand?"],
            "and the crossing master?",
            "What colour is the crossing master's cap?",
        ),
        (
            ["What does the flywheel weigh?"],
            "How do I stop it?",
            "How do I stop the flywheel?",
        ),
        (["How many passengers can she take?"], "and cars?", "How many cars can she take?"),
        (["When is the cable replaced?"], "Who made it?", "Who made the cable?"),
        (
            ["Which package can read SPSS files?"],
            "and Stata files?",
            "Which package can read Stata files?",
        ),
        (["When is the cable replaced?"], "why?", "When is the cable replaced? why?"),
        (["Who made the cable?"], "what is this about?", None),
        (["Who made the cable?"], "what is R?", None),
        (["Hi"], "about fares", None),
        (["如何在Linux上安装？"], "那Windows呢？", "如何在Windows上安装？"),
        (["Who made the cable?"], "And who runs the service?", None),
        (["Who made the cable?"], "lost property", None),
        (["Who made the cable?"], "How long does it take to get across Orrow Sound?", None),
        (["Who made the cable?"], "Will it rain in Paris tomorrow?", None),
    ],
)
def test_follow_ups(indexed, earlier, question, read_as):
    retriever = indexed.load().retriever
    assert stand_alone(question, [*map(Turn, earlier)], retriever) == (read_as or question)


def test_earlier_answers_serve_as_history(indexed):
    first = indexed.ask("what does code K4 mean?", "base")
    second = indexed.ask("and M2?", "base", history=[first])
    third = indexed.ask("what about R9", "base", history=[first, second])
    assert (second.question, first.read_as) == ("and M2?", None)
    assert "M2" in second.read_as and "K4" not in second.read_as and "overheating" in second.reply
    assert "R9" in third.read_as and "M2" not in third.read_as
