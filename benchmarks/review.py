"""How many damaged translations the review finds, and how many others it lists.

    python -m benchmarks.review --model_dir=RUN --source=news.en [--reference=news.de]

It takes 500 German translations: the run's own, or those of `--reference`. It cuts a clause, a
negation or a number out of 100 of them, and reviews all 500 by forced decoding. Give it news:
image captions have too few negations and numbers.
"""

import argparse
import random
import re
from collections.abc import Sequence

from benchmarks.real_text import share
from tfm_paper import Translator, cpu
from tfm_paper.text.reading import read_lines

LINES = 500
# What can be cut out of a German sentence, and from how many lines.
CUTS = {
    "number": (re.compile(r"(?<![\w.,-])[0-9]+(?:[.,:][0-9]+)* "), 33),
    "negation": (re.compile(r" (?:nicht|nichts|nie|niemals|kein(?:e[mnrs]?)?)\b"), 33),
    "clause": (re.compile(r", (?:[^\s,.]+ ){2,}[^\s,.]+(?=[,.])"), 34),  # Three words at least.
}


def damage(translations: Sequence[str], rng: random.Random) -> dict[int, tuple[str, str]]:
    """Returns, for 100 of the lines, what kind of thing was cut out and what is left."""
    damaged: dict[int, tuple[str, str]] = {}
    for kind, (pattern, count) in CUTS.items():
        rows = [row for row, text in enumerate(translations) if pattern.search(text)]
        for row in rng.sample([row for row in rows if row not in damaged], count):
            text = translations[row]
            cut = rng.choice(list(pattern.finditer(text)))
            damaged[row] = kind, text[: cut.start()] + text[cut.end() :]
    return damaged


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model_dir", required=True)
    parser.add_argument("--source", required=True)
    parser.add_argument("--reference")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cpu.claim_process()

    rng = random.Random(args.seed)
    translator = Translator.load(args.model_dir)
    lines = list(read_lines(args.source))
    rows = rng.sample(range(len(lines)), LINES)
    sources = [lines[row] for row in rows]
    if args.reference:
        references = list(read_lines(args.reference))
        translations = [references[row] for row in rows]
    else:
        translations = translator.translate(sources)
    damaged = damage(translations, rng)
    kinds = [damaged[row][0] if row in damaged else "" for row in range(LINES)]
    targets = [damaged[row][1] if row in damaged else text for row, text in enumerate(translations)]

    listed = [bool(reasons) for reasons in translator.review(sources, targets)]
    by_kind = list(zip(kinds, listed, strict=True))
    print("Damaged lines that are listed:", share([hit for kind, hit in by_kind if kind]))
    for name in CUTS:
        print(f"  without a {name}:", share([hit for kind, hit in by_kind if kind == name]))
    print("Other lines that are listed:", share([hit for kind, hit in by_kind if not kind]))

    scores = [s.log_probability / s.pieces for s in translator.score(sources, targets)]
    lowest = sorted(range(LINES), key=scores.__getitem__)[: sum(listed)]
    hits = sum(row in damaged for row in lowest)
    print(f"The {len(lowest)} lines with the lowest score for each piece hold {hits} damaged ones.")


if __name__ == "__main__":
    main()
