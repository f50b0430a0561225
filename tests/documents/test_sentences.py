from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb_distill.text.sentences import sentence_spans


def sentences(text):
    return [text[start:end] for start, end in sentence_spans(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["It works.", "Does it?", "Yes!"],
        ["Dr. Ames met J. R. Hale in St. Louis.", "They left."],
        ["Use a pager, e.g. Less, i.e. Not cat.", "See Fig. 3 and No. 4."],
        ["She moved to the U.S.", "Then she joined the U.S. Navy."],
        ["Bring pens, ink, etc. and paper.", "Bring tea, cake, etc.", "The rest is here."],
        ["Version 2.4.1 reads setup.cfg and .profile first.", "It came out in 2021."],
        ["Install it first.", "dpkg does the rest."],
        ['"Who is there?" she asked.', '"Nobody."', "He left."],
        ["Wait... it is not over.", "(It never is.)", "Go on."],
        ["1. Open the valve.", "Wait a minute."],
        ["It is rare.¹", "It is cheap."],
    ],
)
def test_prose(expected):
    assert sentences(" ".join(expected)) == expected


@pytest.mark.parametrize(
    "expected",
    [
        ["Steps:", "- open the valve", "- wait until the\n  gauge settles", "2) close it"],
        ["Run:", "$ make all", "$ make install"],
        ["sudo apt update", "sudo apt upgrade"],
        ["```", "print('One. Two.')", "run()", "```", "That is all."],
        ["Package: hello", "Summary: Says hello, politely.", "Section: devel"],
        ["| Size | Use. Care |", "| --- | --- |", "| 4 | small |"],
        [
            "The pump was designed in 1921 by a young engineer from\nLeeds, who never saw it run.",
            "It still\nworks.",
        ],
    ],
)
def test_lines(expected):
    assert sentences("\n".join(expected)) == expected


def test_blank_line_ends_a_sentence():
    assert sentences("  A title\n\nand a text  \n") == ["A title", "and a text"]


def test_fence_left_over_from_an_earlier_chunk_opens_nothing():
    assert sentences("run()\n```\n\nIt ran. It stopped.")[-2:] == ["It ran.", "It stopped."]


def test_cjk_needs_no_spaces():
    expected = ["他说：“好。”", "版本是 1.2。", "对吗？"]
    assert sentences("".join(expected)) == expected


@pytest.mark.parametrize(
    "expected",
    [
        ["真的吗?", "是的!", "文件名是a.txt。"],
        ["他读了《为什么？》这本书。", "他喊“快！”，然后走了。"],
        ["1、打开阀门。", "（二）等一分钟。"],
    ],
)
def test_chinese(expected):
    assert sentences("".join(expected)) == expected


def test_chinese_lines_join_only_where_they_are_full():
    wrapped = "这台水泵是一九二一年制造的，使用之前请先\n打开阀门。"
    expected = ["使用说明", wrapped, "一、加油", "二、启动"]
    assert sentences("\n".join(expected)) == expected


def test_a_table_row_is_one_sentence():
    expected = ["Model\tUse. Care", "small\tfor ponds, mostly. Oil it.", "large\tfor wells"]
    assert sentences("\n".join(expected)) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(st.text('aB1 .?。\n\t-`$:"|') | st.text())
def test_spans_are_trimmed_ordered_and_cover_the_text(text):
    found = sentences(text)
    assert all(sentence and sentence == sentence.strip() for sentence in found)
    assert all(a[1] <= b[0] for a, b in pairwise(sentence_spans(text)))
    assert "".join("".join(found).split()) == "".join(text.split())
