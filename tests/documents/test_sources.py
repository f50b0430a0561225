"""AsciiDoc, LaTeX, notebooks, plain files, and what Sphinx adds to reStructuredText."""

import json

import pytest

from kb_distill.core.errors import KBError
from kb_distill.documents import pandoc
from kb_distill.documents.files import read_document


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Each chunk as `section: text`, and then each warning."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.tex").write_text("Elsewhere")

    def read(name, text):
        (tmp_path / name).write_text(text, "utf-8")
        document = read_document(tmp_path / name)
        texts = [f"{c.section}: {c.text}" if c.section else c.text for c in document.chunks]
        return texts + document.warnings

    return read


ASCIIDOC = """\
// A licence.
:fee: 40
[[top]]
= Hire

It costs {fee}, and is [.line-through]#not# due at 10^3^ h.
// An aside.
:fee: 50
ifdef::fee[Later {fee}.]
ifeval::[{fee} < 45]
Cheap.
endif::[]

////
Old terms.
////

[comment]
More old terms.

include::other.tex[]

Sizes
-----

[cols=2,options="header"]
|===
|Pump
|Lift
.2+|small
|4
|5
|===

----
// Kept {fee}.
----

= Annex

The end.
"""


def test_asciidoc(read):
    *texts, included, unmet = read("a.adoc", ASCIIDOC)
    assert texts == [
        "Hire: It costs 40, and is due at 10³ h. Later 50.",
        "Hire > Sizes: Pump\tLift\nsmall\t4\nsmall\t5\n\n// Kept {fee}.",
        "Annex: The end.",
    ]
    assert "not followed: other.tex" in included
    assert "left out: line 10" in unmet


LATEX = r"""\documentclass{article}
\newcommand{\fee}{40}
\title{Hire}
\begin{document}\maketitle
\section{Fees}
It costs \fee, and is \sout{not} \keyword{due now}\todo{check} for \maker. % or later
\begin{tikzpicture}
\node {\begin{tikzpicture}\end{tikzpicture}};
\end{tikzpicture}

\def\odd#1 {(#1\hbox to 0px{)\hss}} \end{itemize}

\input{other}
\begin{tabular}{ll} Pump & Quiet \\ small & \checkmark \end{tabular}
\end{document}
"""


def test_latex(read):
    text, unparsed, included, unknown = read("a.tex", LATEX)
    assert text == "Hire > Fees: It costs 40, and is due now for .\n\nPump\tQuiet\nsmall\t✓"
    assert "at line 11." in unparsed
    assert "not followed: other" in included
    assert r"missing: \maker." in unknown


def test_endless_expansion_is_refused(read, monkeypatch):
    with pytest.raises(KBError, match="past the limit"):
        read("a.adoc", ":a: ha\n" + ":a: {a}{a}\n" * 40 + "{a}" * 2000)
    monkeypatch.setattr(pandoc, "MAX_SECONDS", 0.001)
    with pytest.raises(KBError, match="not converted within"):
        read("a.tex", r"\def\a{\a\a}\a")


def test_struck_characters_in_plain_text(read):
    assert read("NOTES", "It costs 1\u03362\u033615 euros.") == ["It costs 15 euros."]


def test_notebook(read):
    outputs = [
        {"name": "stdout", "text": ["10%\r100%\n", "\x1b[32mdone\x1b[0m\n"]},
        {"name": "stderr", "text": "DeprecationWarning"},
        {"data": {"image/png": "iVBOR", "text/plain": ["<Figure size 640x480>"]}},
        {"data": {"text/plain": "4.5"}},
        {"ename": "KeyError", "traceback": ["..."]},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Lift\n", "Run this."]},
        {"cell_type": "code", "source": "# not a heading\nlift()", "outputs": outputs},
        {"cell_type": "markdown", "source": "In metres."},
    ]
    assert read("a.ipynb", json.dumps({"cells": cells, "metadata": {"max": float("nan")}})) == [
        "Lift: Run this.\n\n# not a heading\nlift()\n\n100%\ndone\n\n4.5\n\nIn metres."
    ]


RST = """\
.. role:: strike

.. option:: --lift
   :noindex:
   :default: 4 m,
      or less

   It is :strike:`not` :del:`never` 10\\ :sup:`-2`.

.. autofunction:: pump.prime
   :members:

   Fill it first.

.. todo:: Rewrite.

c. Third.
d. Fourth.
"""


def test_sphinx(read):
    text, warning = read("a.rst", RST)
    assert text.split("\n\n") == [
        *("--lift", "Default: 4 m, or less", "It is 10⁻²."),
        *("pump.prime", "Fill it first.", "c. Third.\nd. Fourth."),
    ]
    assert "missing: pump.prime" in warning
