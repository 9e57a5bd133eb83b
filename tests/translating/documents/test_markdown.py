import pytest
from markdown_it import MarkdownIt

GUIDE = """---
title: a dog
---
## a heading {#keep}

> [!NOTE]
> a **wrapped
> line**, with `git status`.
> The next sentence.

- [ ] see [the docs](docs/a.md "title") or ![a cat](cat.png) at https://example.org/a_b_c now

| name | what it is |
|:--|--:|
| `a` | a \\| b |

```python
print("a dog")
```

    indented code

::: warning
press <kbd>Enter</kbd> and $x + y$ now
:::

<p align="center">
  a <b>dog</b> <img alt="a cat">
</p>

<div translate="no">

not *this*

</div>
"""


def test_only_the_text_changes(translate):
    expected = GUIDE
    for text in (
        *("a heading", "a **wrapped\n> line**, with ", "The next sentence.", "see [the docs]"),
        *(" or ![a cat]", " at ", " now", "name", "what it is", "a \\| b", "press ", " and "),
    ):
        expected = expected.replace(text, text.upper().replace("\n>", ""))
    expected = expected.replace('a <b>dog</b> <img alt="a cat">', 'A <b>DOG</b> <img alt="A CAT">')
    assert translate(GUIDE, "markdown") == expected


def test_a_link_that_is_named_by_its_text_keeps_its_target(translate):
    definitions = "\n\n[manual]: a.md\n[guide]: b.md\n"
    found = translate("the [manual] or [guide][]" + definitions, "markdown")
    assert found == "THE [MANUAL][manual] OR [GUIDE][guide]" + definitions


@pytest.mark.parametrize(
    "answer", ["1. Mai", "# a", "- a", "> a", "a *b* _c_", "a [b](c) `d`", "a &amp b \\", "a < b"]
)
def test_the_models_text_never_becomes_markup(translate, answer):
    blocks = MarkdownIt().parse(translate("Some text.", "markdown", lambda _: answer))
    assert [block.type for block in blocks] == ["paragraph_open", "inline", "paragraph_close"]
    assert [(part.type, part.content) for part in blocks[1].children] == [("text", answer)]


def test_a_table_of_contents_still_leads_to_its_translated_heading(translate):
    found = translate("[go](#how-to-use-it)\n\n# How to `use` it?\n\n# other\n", "markdown")
    assert (
        found == '[GO](#how-to-use-it)\n\n# <a id="how-to-use-it"></a>HOW TO `use` IT?\n\n# OTHER\n'
    )


def test_emphasis_becomes_html_where_its_marks_would_not_work(translate):
    found = translate("_Red_ dog", "markdown", lambda _: "红狗", target_lang="zh")
    assert found == "<em>红</em>狗"
