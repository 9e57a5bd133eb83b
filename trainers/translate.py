"""The `translate` command, which translates a file or standard input line for line."""

from dataclasses import dataclass

from tfm_paper.config import Config
from tfm_paper.config.flags import Settings, setting
from tfm_paper.config.settings import SearchConfig
from tfm_paper.errors import UserError
from tfm_paper.inference import line_files
from tfm_paper.inference.engines.choice import engine_setting
from tfm_paper.inference.options import Protection, Sampling
from trainers import command


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """Translation settings."""

    model_dir: str = setting("", "A run's folder. A,B decodes with several, as an ensemble.")
    input: str = setting("-", "A plain or gzip file of text. - is standard input.", names_file=True)
    output: str = setting(
        "-", "The file to write, in UTF-8. - is standard output.", names_file=True
    )
    encoding: str = setting(
        "", "The files' encoding. Default: UTF-8, or UTF-16 with a byte-order mark."
    )
    split_sentences: bool = setting(True, "Translate each sentence of a line alone.")
    n_best: int | None = setting(
        None,
        "Write this many rows for each line: its number, a score and a translation, between tabs.",
        least=1,
        below=257,
    )
    alignments: bool = setting(
        False, "Add a last column that links source words to target words, as in 0-0 1-2."
    )
    engine: str = engine_setting()
    batch_size: int | None = setting(
        None,
        "Sentences searched together. Default: by their length, and more on a GPU.",
        least=1,
        below=65_537,
    )


def translate(given: command.Given) -> None:
    """Translates a file or standard input, and writes one line for each line that it reads.

    Search flags such as --beam_size default to the values that are saved with the model.
    """
    from tfm_paper.inference.glossary import read_glossary
    from tfm_paper.inference.translator import Translator  # NumPy would slow --help down.

    options = Options(**command.of_group(Options, given))
    search = command.of_group(SearchConfig, given)
    folders = command.folders(options.model_dir)
    protection = Protection(**command.of_group(Protection, given))
    sampling = Sampling(**command.of_group(Sampling, given))
    config = Config.for_run(folders[0], **search)
    if sampling.top_k and config.beam_size > 1 and "beam_size" in search:
        raise UserError("--top_k samples in place of beam search. Leave out --beam_size.")
    if options.n_best and options.n_best > config.beam_size:
        if "beam_size" in search:
            raise UserError(f"--n_best={options.n_best} needs a --beam_size of at least that.")
        search["beam_size"] = options.n_best

    lines = line_files.LineFile(options.input or "-", options.output or "-", options.encoding)
    glossary = read_glossary(protection, config.source_lang, config.target_lang, options.encoding)
    translator = Translator.load(
        folders,
        engine=options.engine,
        batch_size=options.batch_size,
        protect=protection.protect,
        **search,
        **Sampling.of(sampling),
    )
    lines.translate(
        translator, options.n_best, options.split_sentences, glossary, options.alignments
    )


def main() -> None:
    command.run(translate, Options, Protection, SearchConfig, Sampling)


if __name__ == "__main__":
    main()
