"""How the time to translate a document grows with its size.

    python -m benchmarks.documents [--model_dir=RUN]

Without a run, a stand-in for the model writes capitals, so that only the package's own work counts.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Sequence

from tfm_paper import Config, Translator, cpu
from tfm_paper.data.vocabulary import learn_vocabulary
from tfm_paper.inference.engines import Hypothesis


def cue(number: int, mark: str) -> str:
    start, end = (time.strftime("%H:%M:%S", time.gmtime(2 * number + k)) for k in (0, 1))
    times = f"{start}{mark}000 --> {end}{mark}000"
    return f"{number + 1}\n{times}\nThe <i>dog</i> sees\n{number} cats.\n\n"


# For each format: the document round its parts, and the part with a given number.
DOCUMENTS: dict[str, tuple[str, Callable[[int], str]]] = {
    "html": ("<body>@</body>", '<p>The <a href="a">dog</a> sees {} cats.</p>\n'.format),
    "html, one paragraph": ("<p>@</p>", "The <b>dog</b> sees {} <code>a</code>. ".format),
    "markdown": ("@", "- The **dog** sees {} [cats](a.md).\n".format),
    "markdown, one paragraph": ("@", "the **dog** sees {} `a`. And\n".format),
    "po": ("@", 'msgid "The _dog sees {} cats and %s."\nmsgstr ""\n\n'.format),
    "xliff": (
        "<xliff><file>@</file></xliff>",
        '<trans-unit><source>The <g id="1">dog</g> sees {} cats.</source></trans-unit>\n'.format,
    ),
    "json": ("[@null]", lambda number: json.dumps(f"The dog sees {number} cats.") + ",\n"),
    "srt": ("@", lambda number: cue(number, ",")),
    "vtt": ("WEBVTT\n\n@", lambda number: cue(number, ".")),
}


def capitals(texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
    return [[Hypothesis(text.upper(), 0.0)] * n_best for text in texts]


def seconds(translator: Translator, name: str, parts: int, repeats: int) -> float:
    """Returns the mean time that a document of so many parts takes."""
    frame, part = DOCUMENTS[name]
    text = frame.replace("@", "".join(map(part, range(parts))))
    start = time.perf_counter()
    for _ in range(repeats):
        translator.translate_document(text, name.split(",")[0])
    return (time.perf_counter() - start) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model_dir")
    parser.add_argument("--parts", type=int, default=1_000, help="In the smaller document.")
    parser.add_argument("--turns", type=int, default=3, help="The median ratio is printed.")
    args = parser.parse_args()
    cpu.claim_process()
    if args.model_dir:
        translator = Translator.load(args.model_dir)
    else:
        tokenizer = learn_vocabulary(["the dog sees a cat"], 280)
        translator = Translator(capitals, tokenizer, Config())  # type: ignore[arg-type]
    for name in DOCUMENTS:
        seconds(translator, name, 10, repeats=1)  # This imports the format's parser.
        # The two sizes take turns and run equally long, since a machine's pace drifts.
        turns = [
            (
                seconds(translator, name, args.parts, 10),
                seconds(translator, name, 10 * args.parts, 1),
            )
            for _ in range(args.turns)
        ]
        ratio = statistics.median(large / small for small, large in turns)
        print(f"{name}: {ratio:.1f} times as long at ten times the size")


if __name__ == "__main__":
    main()
