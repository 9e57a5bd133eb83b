"""Random documents, and their structure as lxml, markdown-it-py, pysubs2 and polib see it."""

import collections
import html
import json

import lxml.html
import polib
import pysubs2
from lxml import etree
from markdown_it import MarkdownIt

WORDS = ["the", "dog", "sees", "a", "Cat", "street.", "old,", "猫", "café", "23", "it's", "😀", "&"]
_TEXT_ATTRIBUTES = ("alt", "title", "aria-label", "placeholder", "content")
JUNK = [*"\\`*_[]()<>&#|~!$\"'=:+-{}", "1.", "**", "<b>", "</p>", "&amp;", "-->", "](x)", "]]>"]


def scrambled(text, rng):
    """What a bad model makes of a text: it shuffles the words, and adds every format's syntax."""
    words = [*text.split(), "Zz", *rng.choices(JUNK, k=rng.randint(0, 4))]
    rng.shuffle(words)
    return "".join(word + rng.choice([" ", " ", " ", ""]) for word in words).strip()


def _words(rng):
    return " ".join([rng.choice(WORDS[:5]), *rng.choices(WORDS, k=rng.randint(0, 4))])


def _inline(rng, elements, escape=str, separators=(" ",)):
    """Returns words, some of them in `elements`, which are strings with `{}` for their content."""
    text = escape(_words(rng))
    for element in rng.sample(elements, rng.randint(0, min(3, len(elements)))):
        content = escape(" ".join(rng.choices(WORDS[:5], k=2)))
        text += rng.choice(separators) + element.format(content) + " " + escape(_words(rng))
    return text


def _html(rng):
    elements = ["<b>{}</b>", "<a href='/x?a=1&b'><i>{}</i></a>", "<code>{}</code>", "<!-- {} -->"]
    elements += ['<img src=x alt="{}">', "<span translate=no>{}</span>", "{}&nbsp;a", "{}<br>"]
    blocks = ["<p>{}</p>", "<ul><li>{}<li>a</ul>", "<table><tr><td>\n {}\n</table>", "<h1>{}</h1>"]
    body = (rng.choice(blocks).format(_inline(rng, elements, html.escape, " \n")) for _ in range(4))
    head = "<html lang=de><head><meta charset=utf-8><script>a < b</script></head><body>"
    return "\n".join([head, *body, "<pre>\n a</pre></body></html>\n"])


def _markdown(rng):
    elements = ["**{}**", "_{}_", "[*{}*](a_b.md)", "`{}`", "![{}](a.png)", "<kbd>{}</kbd>"]
    elements += ["~~{}~~", "[{}][ref]", "[ref]", "\\*{}", "<u>{}</u>"]
    blocks = [
        "{}",
        "## {}",
        "- {}\n  the dog",
        "> {}\n> a",
        "1. {}",
        "a | b\n-|-\n{} | a",
        "{}\n==",
    ]
    body = (rng.choice(blocks).format(_inline(rng, elements)) for _ in range(4))
    return "\n\n".join([*body, "```\na *b*\n```", "[ref]: /x\n"])


def _message(rng):
    return _inline(rng, ["%s", "<b>{}</b>", "{{name}}", '"{}"', "\n{}"])


def _po(rng):
    catalogue = polib.POFile()
    catalogue.metadata = {"Language": "de", "Content-Type": "text/plain; charset=UTF-8"}
    catalogue += [polib.POEntry(msgid=_message(rng), msgctxt=str(n), comment="a") for n in range(4)]
    return str(catalogue)


def _xliff(rng):
    elements = ['<g id="1">{}</g>', '<x id="2"/>', '<bpt id="3">&lt;b></bpt>{}<ept id="3"/>']
    sources = (_inline(rng, [*elements, "<![CDATA[{}]]>"], html.escape) for _ in range(4))
    units = "\n".join(f"<trans-unit><source>{source}</source></trans-unit>" for source in sources)
    return f'<xliff><file source-language="en"><body>\n{units}\n</body></file></xliff>\n'


def _json(rng):
    value = {"a": _message(rng), "list": [1.5, None, {_words(rng): _message(rng)}], "b": True}
    return json.dumps(value, indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)


def _cues(rng, mark, escape):
    for n in range(4):
        lines = (rng.choice(["", "- "]) + _inline(rng, ["<i>{}</i>"], escape) for _ in range(2))
        yield "\n".join(
            [str(n + 1), f"00:00:0{n}{mark}100 --> 00:00:0{n + 1}{mark}000", *lines, ""]
        )


GENERATORS = {
    "html": _html,
    "markdown": _markdown,
    "po": _po,
    "xliff": _xliff,
    "json": _json,
    "srt": lambda rng: "\n".join(_cues(rng, ",", str)),
    "vtt": lambda rng: "\n".join(["WEBVTT\n", *_cues(rng, ".", html.escape)]),
}


def _tree(root):
    """Counts the elements, with their attributes, their parents, and the text of their code.

    Code and placeholders move as words do, so their parents do not count.
    """
    counts = collections.Counter()
    for element in root.iter():
        is_word = element.tag in ("code", "kbd", "x") or element.get("translate")
        is_kept = is_word or element.tag in ("pre", "script", "source")
        attributes = [item for item in element.items() if item[0] not in _TEXT_ATTRIBUTES]
        parent = None if is_word or element is root else element.getparent().tag
        text = "".join(element.itertext()) if is_kept else ""
        counts[element.tag, tuple(attributes), parent, text] += 1
    return counts


def _html_structure(text):
    return _tree(
        lxml.html.document_fromstring(text.encode(), lxml.html.HTMLParser(encoding="utf-8"))
    )


def _markdown_structure(text):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    return _html_structure(f"<body>{page}".replace("<del>", "<s>").replace("</del>", "</s>"))


def _syntax(message):
    return [message.count(syntax) for syntax in ("%s", "<b>", "</b>", "{name}", "\n")]


def _json_structure(text):
    value = json.loads(text)
    ((key, inner),) = value["list"].pop().items()
    return list(value), value["list"], value["b"], key, _syntax(value["a"]), _syntax(inner)


def _subtitles_structure(text):
    cues = pysubs2.SSAFile.from_string(text, keep_html_tags=True)
    counts = collections.Counter({tag: text.count(tag) for tag in ("<i>", "</i>", "<b>", "\n\n")})
    return [(cue.start, cue.end, cue.text.count("\\N-")) for cue in cues], counts


STRUCTURES = {
    "html": _html_structure,
    "markdown": _markdown_structure,
    "po": lambda text: [(e.msgid, e.comment, _syntax(e.msgstr)) for e in polib.pofile(text)],
    "xliff": lambda text: _tree(etree.fromstring(text)),
    "json": _json_structure,
    "srt": _subtitles_structure,
    "vtt": _subtitles_structure,
}
