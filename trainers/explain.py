"""The `explain` command."""

import logging
import os
import pathlib
from dataclasses import dataclass

from tfm_paper.config.flags import Settings, setting
from tfm_paper.config.settings import SearchConfig
from tfm_paper.errors import UserError
from tfm_paper.text.characters import escaped
from trainers import command

log = logging.getLogger("tfm_paper.explain")

_TITLE = b"<title>Inside the Transformer</title>"  # Of every page that we have written.


@dataclass(frozen=True, kw_only=True)
class Questions(Settings):
    """What to explain (give --text, --neighbours or --analogy)."""

    model_dir: str = setting("", "A trained run's folder.")
    text: str = setting("", "A sentence to follow through the model.")
    output: str = setting("explain.html", "The HTML file that --text writes.", names_file=True)
    neighbours: str = setting("", "Print the pieces whose embeddings are nearest to this word's.")
    analogy: str = setting("", 'Print the pieces nearest to a sum of words: "a - b + c".')


def explain(given: command.Given) -> None:
    """Looks inside a trained model.

    --text prints the translation, and writes one HTML page with the embeddings, every head's
    attention and each step of the search. --neighbours and --analogy print cosines.
    """
    from tfm_paper import explain as inside  # NumPy would slow --help down.

    asked = Questions(**command.of_group(Questions, given))
    if len(given.keys() & {"text", "neighbours", "analogy"}) != 1:
        raise UserError('Give one of --text="…", --neighbours=WORD and --analogy="a - b + c".')
    if "text" in given:
        _check_output(asked.output, chosen="output" in given)
        search = command.of_group(SearchConfig, given)
        explanation = inside.explain(asked.model_dir, asked.text, **search)
        explanation.save(asked.output)
        print(explanation.translation)
        log.info("Wrote %s. Open it in a browser.", asked.output)
        return
    if "output" in given:
        raise UserError("--output is for the page of --text. Leave it out, and redirect with >.")
    if "neighbours" in given:
        found = inside.neighbours(asked.model_dir, asked.neighbours)
    else:
        found = inside.analogy(asked.model_dir, asked.analogy)
    for piece, cosine in found:
        print(f"{cosine:6.3f}  {escaped(piece)}")


def _check_output(output: str, chosen: bool) -> None:
    path = os.path.expanduser(output)
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise UserError(f"--output={output} is not a file's name. Give one, such as page.html.")
    if os.path.exists(path) and not path.lower().endswith((".html", ".htm")):
        raise UserError(f"--output={output} exists and is not an HTML file. Choose another name.")
    if os.path.exists(path) and not chosen and _TITLE not in pathlib.Path(path).read_bytes():
        raise UserError(f"{output} exists, and this command did not write it. Give --output.")
    folder = os.path.dirname(os.path.abspath(path))
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise UserError(f"--output={output} cannot be written in {folder}. Choose another place.")


def main() -> None:
    command.run(explain, Questions, SearchConfig)


if __name__ == "__main__":
    main()
