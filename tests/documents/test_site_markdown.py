import random
import time
from pathlib import Path

import pytest

from kb_distill.documents.chunking import cut_chunks
from kb_distill.documents.html import read_html
from kb_distill.documents.markdown import read_markdown, read_markdown_page


def read(text, name="a.md"):
    reading = read_markdown_page(text, Path(name))
    return [(x.section, x.text) for x in cut_chunks(reading.parts, 1000)], reading.warnings


def text_of(text, name="a.md"):
    chunks, warnings = read(text, name)
    assert warnings == []
    return "\n\n".join(text for _, text in chunks)


@pytest.mark.parametrize(
    "front",
    [
        "---\n# menu\ntitle: 'Kites'\ntags: [a]\ndescription: >\n  All about\n  kites.\n---\n",
        '+++\ntitle = "Kites"\n# menu\ndescription = "All about kites."\n[extra]\na = 1\n+++\n',
        '+++\ntitle = "Kites"\ndescription = "All about kites."\nmenu = {\n  a = 1,\n}\n+++\n',
        '{\n  "title": "Kites",\n  "description": "All about kites."\n}\n',
        "---\ntitle: Kites\nsummary: All about kites.\n---\n\n# Kites\n",
        "---\ntitle: Kites\t# tab\nlabel: Part 1: Kites\ndescription: All about kites.\n---\n",
        "---\ndescription: All about kites.\n---\n# Kites\n",
    ],
)
def test_front_matter(front):
    expected = [("Kites", "All about kites.\n\nThey fly."), ("Kites > Tails", "Long.")]
    assert read(front + "\nThey fly.\n\n## Tails\n\nLong.") == (expected, [])


def test_invalid_front_matter_loses_nothing():
    chunks, (warning,) = read("---\ntitle: [Kites\n---\nThey fly.")
    assert chunks == [(None, "title: [Kites\n\nThey fly.")]
    assert "a.md has invalid front matter" in warning


UNSEEN = [
    "~~not~~",
    "~~**not** `now`~~",
    "<del>not</del>",
    '<span style="display: none">not</span>',
    "<span style={{textDecoration: 'line-through'}}>not</span>",
    "<!-- not -->",
    "{/* not */}",
    "{% comment %}not{% endcomment %}",
    "{--not--}",
    "![](data:image/svg+xml;base64,bm90)",
    '<img src="data:image/png;base64,bm90">',
    "{{< youtube not >}}",
]


@pytest.mark.parametrize("unseen", UNSEEN)
def test_what_is_not_shown_is_left_out_except_from_code(unseen):
    code = f"`` {unseen} ``\n\n```\n{unseen}\n```\n\n    {unseen}"
    page = f"# Kites {unseen}\n\nThey are {unseen} sold.\n\n{unseen}\n\n{code}"
    assert read(page) == ([("Kites", f"They are sold.\n\n{code}")], [])


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("<!--", "-->"), ("{/*", "*/}"), ("<div hidden>", "</div>"), ("<del>", "</del>")],
)
def test_unseen_passage_of_several_blocks(opening, closing):
    page = f"# Kites\n\nOne.\n\n{opening}\n\n## Old\n\n- a\n\n```\nb\n```\n\n{closing}\n\nTwo."
    assert read(page) == ([("Kites", "One.\n\nTwo.")], [])


@pytest.mark.parametrize(
    "text",
    [
        r"From ~5 to ~7 m, a ~~ b, \~~c~~ and \<b>.",
        "Run it on <host> with <input> as Vec<T>, or write to <ann@example.org>.",
        "Open with <!-- and\n\nclose with -->.",
        "The set {a=1} has ${#all} and {{ name }}, &lt; {% csrf_token %}.",
        "{% if big %}Ten{% else %}Two{% endif %} metres.",
        "Light.[^1]\n\n[^1]: Silk.",
        "At 10:30:15, a[i][j] is [linked](https://example.org/~~a~~).",
        "$$\nq = e^{-}\n$$",
        "import duty is paid from abroad.",
    ],
)
def test_text_that_only_looks_like_markup(text):
    assert text_of(text) == text


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("10<sup>-4</sup> &micro;g, &frac12; m<sup>2</sup>, 2<sup>n</sup>", "10⁻⁴ µg, ½ m², 2^n"),
        ("1<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> m", "1 1/2 m"),
        ("- a\n- ~~b~~\n- c", "- a\n- c"),
        ("Press <kbd>Esc</kbd> or ![Stop](s.png).<br>Wait.", "Press Esc or Stop.\nWait."),
        ("[![CI](ci.svg)](https://example.org)\n![A kite][k]\n\nText.\n\n[k]: k.png", "Text."),
        ("[a][x], [b][y]\n\n[x]: https://example.org\n[y]: b.md", "[a](https://example.org), b"),
        ("[//]: # (not)\n\nSee [it](data:application/pdf;base64,AAAA).", "See it."),
        ("<details><summary>Why?</summary>Wind.</details>", "Why?\nWind."),
        ('[Go](a){ .button }\n{: #b .c key="d" }', "[Go](a)"),
        (":::warning[Storms]\nStay in.\n:::", "Warning: Storms\nStay in."),
        ("> [!CAUTION]\n> Stay in.", "> Caution:\n> Stay in."),
        ('!!! tip "Wind"\n\n    Wait ~~long~~.', "Tip: Wind\n\nWait."),
        ('=== "Box"\n\n    Four ~~old~~ spars.', "Box\n\nFour spars."),
        ("```{note}\n:class: big\nSee {ref}`tails`.\n```", "Note:\n\nSee `tails`."),
        ('{{% note "Wind" %}}\nWait.\n{{% /note %}}', "Note: Wind\nWait."),
        ('{% hint style="danger" %}\nWait.\n{% endhint %}', "Danger:\nWait."),
        ('See [tails]({{< ref "tails.md" >}}).', "See [tails](tails.md)."),
        ('A {{< tooltip text="spar" id="s" >}} bends.', "A spar bends."),
        ('{{< figure src="a.png" caption="A box kite" >}}', "A box kite"),
        (
            "{{< highlight sh >}}\n# up\n\n<b>x</b>\n{{< /highlight >}}",
            "```\n# up\n\n<b>x</b>\n```",
        ),
        ('See [it][a].\n\n[a]: {{< ref "a.md" >}}\n[b]: b.md', "See it."),
        ("Spar ~~s~~\n:   A rod.\n\n    It is ~~not~~ light.", "Spar\n:   A rod.\n\nIt is light."),
        ("!!! Never open it\n\n!!! Note\n    Wait.", "Never open it\n\nNote:\nWait."),
        ("<div>\n\nText.\n\n</div>\n---\n\nMore.", "Text.\n\nMore."),
        ("{% raw %}Write {% tab %}.{% endraw %}", "Write {% tab %}."),
    ],
)
def test_site_syntax(written, shown):
    assert text_of(written) == shown


@pytest.mark.parametrize("mark", ["{#a}", "{ #a .b }", "{: .b}", "\\{#a}", "{/* #a */}", "{-}"])
def test_heading_attributes(mark):
    assert read(f"## The `Kite<T>` {mark}\n\nText.")[0] == [("The Kite<T>", "Text.")]


def test_cells_that_are_icons():
    head = "| a | b | c | d |\n|-|-|-|-|\n"
    row = '| ![Yes](y.png) | ![image](no.png) :x: | <i class="fa fa-check"></i> | 1<br>2 |'
    assert text_of(head + row) == head + "| Yes | ✗ ✗ | ✓ | 1 2 |"


@pytest.mark.parametrize("between", ["", "\n", "\n\n    "])
def test_html_table_is_read_as_on_a_web_page(between):
    rows = "".join(f"{between}<tr><td>Kite {i}<td>{i} m<sup>2</sup></tr>" for i in range(200))
    table = f"<table><tr><td><th>Area</tr>{rows}\n</table>"
    expected = cut_chunks(read_html(f"<p>Sizes</p>{table}<p>More.", Path("a.html")), 300)
    assert cut_chunks(read_markdown(f"Sizes\n{table}\n\nMore."), 300) == expected


def test_mdx():
    page = """import {
  Tabs } from '@theme/Tabs';

export const Red = ({children}) => {
  const colour = 'red';

  return <b>{children}</b>;
};

<Tabs values={[{a: 1 > 0}]}>
    <TabItem value="b" label="Box">
    ## Spars

    It has <Red>four</Red>{' '}spars.

    ```js
    import a from 'a';
    ```
    </TabItem>
</Tabs>

<ParamField path="size" type="number" required>In metres.</ParamField>
<Card title="Tails" description="They steady it." href="/t" />
"""
    spars = "It has four spars.\n\n```js\nimport a from 'a';\n```\n"
    spars += "size, type: number, required\nIn metres.\nTails, They steady it."
    assert read(page, "a.mdx") == ([(None, "Box"), ("Spars", spars)], [])


@pytest.mark.parametrize(
    "line",
    [
        '--8<-- "other.md"',
        '```toml\n--8<-- "other.md"\n```',
        "{!other.md!}",
        "{* other.md hl[2] *}",
        "{{#include other.md}}",
        "{% include other.md %}",
        '{% include-markdown "other.md" %}',
        '{{% readfile file="other.md" %}}',
        "```{include} other.md\n```",
        "```js file=other.md\n```",
        "<!--@include: other.md-->",
        "<<< other.md",
        "[!INCLUDE [name](other.md)]",
        "![[other.md]]",
    ],
)
def test_includes_are_named_and_not_followed(line, tmp_path):
    (tmp_path / "other.md").write_text("Elsewhere")
    chunks, (warning,) = read(f"---\na: 1\n---\nOne.\n\n{line}\n\nTwo.", tmp_path / "a.md")
    assert chunks == [(None, "One.\n\nTwo.")]
    assert "a.md includes other files, which were not followed: other.md (line 6)." in warning


def test_text_that_the_site_computes_is_reported():
    chunks, (warning,) = read('Use {{< param "version" >}} or later.\n\n<PriceTable id="a" />')
    assert chunks == [(None, "Use [param version] or later.")]
    assert "is built: param (line 1), PriceTable (line 3)." in warning


@pytest.mark.parametrize("seed", range(30))
def test_exactly_the_words_in_force_are_read(seed):
    rng = random.Random(seed)
    frames = [
        "{}",
        "- {}",
        "> {}",
        "1. {}",
        "<div>{}</div>",
        ":::\n{}\n:::",
        "<A b={{1}}>\n\n{}\n\n</A>",
    ]
    blocks, kept = [], []
    for _ in range(12):
        words = [f"w{rng.getrandbits(40)}" for _ in range(3)]
        kept += words
        line = " ".join(f"{word} {rng.choice(UNSEEN)}" for word in words)
        blocks.append(rng.choice(frames).format(line))
    found = text_of("\n\n".join(blocks), rng.choice(["a.md", "a.mdx"])).split()
    assert [word for word in found if word not in ("-", ">", "1.")] == kept


@pytest.mark.parametrize(
    "opening", ["<!--\n\n", "{/* ", '<A b="', "<A b={", "{{< a ", "<del>", " "]
)
def test_openings_that_are_never_closed_take_linear_time(opening):
    started = time.process_time()
    read_markdown("<b>a</b> " + opening * 10_000)
    assert time.process_time() - started < 3
