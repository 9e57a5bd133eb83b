"""Random lines with markup, and the guarantee checked without the package's own patterns."""

import collections
import re
import string
from xml.dom import minidom

WORDS = ["the", "dog", "sees", "a", "Cat", "street.", "old,", "park!", "猫。", "23", "e\u0301"]
BY_POSITION = ["%s", "%d", "%5.2f", "{}"]
OTHERS = [
    *("%(user)s", "%1$s", "{name}", "${home}", "{0}", "[X12X]", "&amp;", "&#169;", "<br/>"),
    *("😀", "👩\u200d🔬", "🇩🇪", "👍🏽", '<img src="x.png"/>'),
]
LINKS = ["https://example.org/a_b?c=1", "www.example.com/wiki/A_(b)", "ann.lee@example.net"]
TAGS = ["b", "i", 'a href="#top"', "span class='x y'", "p"]

_ATOMS = [*BY_POSITION, *OTHERS, *LINKS, *(f"<{tag}>" for tag in TAGS)]
_ATOMS += [f"</{tag.split()[0]}>" for tag in TAGS]
ATOM = re.compile("|".join(map(re.escape, sorted(_ATOMS, key=len, reverse=True))))


def random_line(rng):
    edges = rng.choices(["", "", " ", "  ", "\t", "\xa0"], k=2)
    return _content(rng, 2).join(edges)


def _content(rng, depth):
    parts = []
    for kind in rng.choices(range(5), [8, 2, 2, 1, depth], k=rng.randint(1, 7)):
        if kind == 4:
            tag = rng.choice(TAGS)
            parts.append(f"<{tag}>{_content(rng, depth - 1)}</{tag.split()[0]}>")
        else:
            part = rng.choice([WORDS, BY_POSITION, OTHERS, LINKS][kind])
            parts.append(f" {part} " if kind == 3 else part)
    return "".join(part + rng.choice(["", " ", " ", " "]) for part in parts).strip()


def facts(line):
    """Returns all that a translation must share with its source."""
    atoms = ATOM.findall(line)
    tags = minidom.parseString(f"<line>{''.join(a for a in atoms if a[0] == '<')}</line>")
    return {
        "counts": collections.Counter(atoms),
        "order": [atom for atom in atoms if atom in BY_POSITION],
        "nesting": sorted(
            (t.nodeName, t.parentNode.nodeName) for t in tags.getElementsByTagName("*")
        ),
        "edges": (line[: -len(line.lstrip())], line[len(line.rstrip()) :]),
        "new syntax": re.findall(r"%[a-z(]|<\w+>|\{\w*\}", ATOM.sub(" ", line)),
    }


def mangled(text, rng):
    """What a bad model makes of a text: it drops, repeats, moves, cuts and invents."""
    parts = re.findall(rf"{ATOM.pattern}|\w+|.", text)
    for _ in range(rng.choice([0, 1, 1, 2, 5, 20])):
        part = parts.pop(rng.randrange(len(parts))) if parts else ""
        for new in rng.choice([[], [part], [part] * 2, [part[:-1]], [part, rng.choice(_JUNK)]]):
            parts.insert(rng.randint(0, len(parts)), new)
    return "".join(parts).strip() or "?"


_JUNK = [*_ATOMS, *string.punctuation, "26", "x"]
