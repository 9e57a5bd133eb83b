"""Figure 1 in the report, and the report's two languages."""

import collections
import dataclasses
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

import tfm_paper

PACKAGE = Path(tfm_paper.__file__).parent
STRINGS = tomllib.loads((PACKAGE / "explain/static/strings.toml").read_text("utf-8"))
# As they are printed in the paper.
FIGURE_1 = {
    "Inputs": 1,
    "Outputs (shifted right)": 1,
    "Input Embedding": 1,
    "Output Embedding": 1,
    "Positional Encoding": 2,
    "Multi-Head Attention": 2,
    "Masked Multi-Head Attention": 1,
    "Add & Norm": 5,
    "Feed Forward": 2,
    "N×": 2,
    "Linear": 1,
    "Softmax": 1,
    "Output Probabilities": 1,
}
TOP_HEADING = """return [...document.querySelectorAll("h2")]
    .find((heading) => heading.getBoundingClientRect().top >= 0).textContent"""


@pytest.mark.parametrize("width", [390, 1280])
def test_each_box_leads_to_a_section_under_its_name(show, tab, explanation, width):
    tab.emulate(width)
    show(explanation)
    names = tab.texts("#boxes button")
    assert collections.Counter(names) == FIGURE_1
    headings = set()
    for index, name in enumerate(names):
        tab.find("#boxes button", index).click()
        heading = tab.execute_script(TOP_HEADING)
        assert name in heading
        assert tab.find("#boxes [aria-current=true]") == tab.find("#boxes button", index)
        headings.add(heading)
    assert len(headings) == len(names) - 1  # The two inputs share a section.


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("width", [390, 800, 1280])
def test_the_figure_is_whole_and_each_name_fits_its_box(show, tab, explanation, width, language):
    tab.prefer(language)
    tab.emulate(width)
    show(explanation, "at=formula")
    if width < 1280:
        tab.find("#to-figure").click()
    assert tab.in_view("#drawing")
    script = """return [...document.querySelectorAll("#boxes button")].filter((box) =>
        box.scrollHeight > box.clientHeight + 2 || box.scrollWidth > box.clientWidth
        || box.getBoundingClientRect().right > innerWidth).map((box) => box.textContent)"""
    assert tab.execute_script(script) == []


def test_the_report_follows_the_browsers_language_and_a_switch(show, tab, explanation):
    tab.prefer("fr,zh-CN,en")
    show(explanation, "kind=cross&layer=2&piece=1")
    for term in ("多头注意力", "位置编码", "残差连接与层归一化"):
        assert term in tab.text("#boxes")
    assert tab.text("#languages") == "中文 → 英语"
    assert not re.search(r"\b(the|of|piece|undefined)\b", tab.text("section > :is(p, h2), th"))
    tab.find("#language").click()
    assert tab.text("#languages") == "Chinese → English"
    assert tab.text("#attention h2") == "Multi-Head Attention cross-attention, layer 2"
    assert "undefined" not in tab.text("header, nav, main")
    tab.refresh()
    assert tab.find("html").get_attribute("lang") == "en"


def test_it_says_where_t5_departs_from_the_paper(show, tab, explanation):
    show(explanation)
    assert not tab.find("#departures").is_displayed() and not tab.texts(".departs")

    settings = {"positions": "relative", "norm": "pre", "norm_kind": "rms", "biases": False}
    pieces = ["<task>", "<task>", *explanation.source_pieces[2:]]
    config = dataclasses.replace(explanation.config, **settings)
    show(dataclasses.replace(explanation, config=config, source_pieces=pieces))
    assert tab.text("#departures h3") == "Where T5 departs from the paper"
    assert len(tab.texts("#departures li")) == 6
    assert "RMSNorm" in tab.text("#add-norm .departure")
    assert "Positional Encoding" in tab.texts(".departs") and "Linear" not in tab.texts(".departs")
    assert "<task>" not in tab.texts("#ranking bdi")


def test_with_pre_norm_it_shows_the_normalised_vectors_going_in(show, tab, explanation):
    ones = np.ones_like(explanation.encoder.states)
    encoder = dataclasses.replace(explanation.encoder, normalised=ones)
    show(dataclasses.replace(explanation, encoder=encoder))
    assert "mean 1.00, standard deviation 0.00" in tab.texts("#attention-sum p")[3]
    assert "mean 1.00, standard deviation 0.00" in tab.texts("#network p")[0]


def test_each_string_has_both_languages_with_the_same_blanks_and_links():
    for key, string in (item for page in STRINGS.values() for item in page.items()):
        blanks = [set(re.findall(r'{\w+}|data-box="[\w-]+"', string[c])) for c in ("en", "zh")]
        assert blanks[0] == blanks[1], key


@pytest.mark.parametrize(
    ("page", "module", "pattern"),
    [
        ("translator", "inference/review.py", r'yield f?"([a-z ]+)'),
        ("report", "explain/patterns.py", r'"(\w+(?: \w+)+)"[]:,]'),
    ],
)
def test_the_names_that_python_gives_a_page_have_strings(page, module, pattern):
    names = set(re.findall(pattern, (PACKAGE / module).read_text("utf-8")))
    assert names <= STRINGS[page].keys() and len(names) > 5
