"""Checks the corpus flags against each other, before any file is opened."""

from tfm_paper.config.flags import each
from tfm_paper.config.settings import LANGUAGES, CorpusConfig
from tfm_paper.data import catalogue
from tfm_paper.data.corpus import files_named
from tfm_paper.data.readers.columns import parse_columns
from tfm_paper.errors import UserError
from tfm_paper.text.languages import language_code, warn_if_misspelt
from tfm_paper.text.reading import check_encoding

_SPLITS = ("train", "valid", "test")


def check_flags(config: CorpusConfig) -> None:
    """Raises `UserError` if the corpus flags are invalid or contradict each other."""
    check_encoding(config.encoding)
    for columns in each(config.columns):
        parse_columns(columns)
    for name in LANGUAGES:
        warn_if_misspelt(f"--{name}", getattr(config, name))
    for split in _SPLITS:
        source, target, file = files_named(config, split)
        if bool(source) != bool(target):
            given, lacking = ("source", "target") if source else ("target", "source")
            raise UserError(
                f"--{split}_{given} needs --{split}_{lacking}. "
                f"One file with both languages goes in --{split}_file."
            )
        if len(source) != len(target):
            raise UserError(
                f"Give --{split}_target as often as --{split}_source, in the same order."
            )
        if source and file and split != "train":
            raise UserError(f"Give --{split}_file or --{split}_source with its target, not both.")
        if (source or file) and config.is_demo:
            raise UserError(
                f"--{split}_{'file' if file else 'source'} needs a training set too: "
                "--train_file, --train_source with --train_target, or --dataset."
            )
    if config.dataset and any(files_named(config, "train")):
        raise UserError("Give --dataset or training files of your own, not both.")
    if config.dataset:
        catalogue.check_languages(config)
    elif config.data_dir and config.is_demo:
        raise UserError("--data_dir needs --dataset. For your own files, see --train_file.")
    if config.columns and not any(files_named(config, split)[2] for split in _SPLITS):
        raise UserError("--columns chooses among the columns of --train_file, which is not given.")
    if config.weights and len(config.weights) != max(config.corpora, 1):
        raise UserError(
            f"--corpus_weights={config.corpus_weights} needs one weight for each corpus, and there "
            f"are {max(config.corpora, 1)}. Each --train_file or --train_source is one, however "
            "many files its commas join."
        )
    languages = map(language_code, (config.source_lang, config.target_lang))
    if config.is_demo and [*languages] != ["zh", "en"]:
        raise UserError(
            "The built-in demo is Chinese to English. For another --source_lang or --target_lang, "
            "name a corpus with --dataset, --train_file, or --train_source and --train_target."
        )
