import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb_distill.text.intent import intent_of

WANTS = {
    "fact": [
        "How many cars can she take?",
        "what are the skerrins made of",
        "What is the name of the launch?",
        "in winter, what does the ferry carry?",
        "When it rings, who answers?",
        "Is it red or blue?",
        "Can you tell me who built it?",
        "Which option lists hidden files?",
        "The ferry is run by whom?",
        "渡轮可以载多少辆车？",
    ],
    "yes or no": [
        "Can I bring a dog?",
        "does fog stop the ferry",
        "in winter, doesn't the ferry sail",
        "Do I stop when it rings?",
        "渡船冬天开不开？",
    ],
    "explanation": [
        "why is the hull ochre",
        "What is a skerrin?",
        "what's the lull",
        "What does K4 mean?",
        "what does -a do",
        "how does the flywheel work",
        "what happens in fog?",
        "should I use salt or shell on the ramps?",
        "difference between the lull and the ebb?",
        "什么是飞轮？",
    ],
    "list": ["what are the duties of the crew", "which animals can travel?", "list the fares"],
    "steps": [
        "what are the steps to open the service",
        "how do I stop the flywheel?",
        "remove old weed",
        "can't release the brake",
        "Error: cannot find duty key when I run sulmctl",
        "could not get lock /var/lib/sulm",
        "the console is locked, what do I do",
        "怎么开始值班？",
    ],
}


@pytest.mark.parametrize(("wants", "question"), [(w, q) for w in WANTS for q in WANTS[w]])
def test_what_a_question_wants(wants, question):
    assert intent_of(question).wants == wants


@pytest.mark.parametrize(
    ("question", "wants", "topic"),
    [
        ("Where is fog covered?", "place", "fog"),
        ("where does the handbook talk about fares", "place", "fares"),
        ("which chapter explains the cable?", "place", "the cable"),
        ("is there a section on dogs? which one", "place", "dogs"),
        ("哪一章讲了飞轮？", "place", "飞轮"),
        ("Please summarise chapter 3.", "summary", "chapter 3"),
        ("what is this about", "summary", "this"),
        ("What's section 2.1 about?", "summary", "section 2.1"),
        ("give me a short history of the ferry", "summary", "history of the ferry"),
        ("tl;dr", "summary", ""),
        ("总结一下第三章", "summary", "第三章"),
    ],
)
def test_questions_about_the_book_itself(question, wants, topic):
    assert (intent_of(question).wants, intent_of(question).queries) == (wants, (topic,))


@pytest.mark.parametrize(
    ("question", "queries"),
    [
        ("who built it and when do we sail?", ("who built it", "when do we sail?")),
        ("How do I stop? How do I start?", ("How do I stop?", "How do I start?")),
        (
            "who runs Sulm and where is the name from",
            ("who runs Sulm", "where is the name from (Sulm)"),
        ),
        (
            "who made the cable and is it old",
            ("who made the cable", "who made the cable is it old"),
        ),
        ("when is the cable changed and why?", ("when is the cable changed",)),
        ("what is wrong? The console shows K4.", None),
        ("who loads cars and lorries?", None),
    ],
)
def test_two_questions_in_one(question, queries):
    assert intent_of(question).queries == (queries or (question,))


@pytest.mark.parametrize(
    "question",
    ["difference between fog and frost?", "fog vs frost", "How does fog differ from frost?"],
)
def test_the_sides_of_a_comparison(question):
    assert intent_of(question).sides == ("What is fog?", "What is frost?")


WORDS = ["what", "is", "and", "how", "vs", "?", "please", "summary", "of", "哪", "x", ";", "\n"]


@given(st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join).filter(str.strip))
def test_every_question_has_something_to_search_for(question):
    intent = intent_of(question)
    assert intent.wants == "summary" or all(query.strip() for query in intent.queries)
