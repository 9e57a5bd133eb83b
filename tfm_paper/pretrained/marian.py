"""Reads the settings and the vocabulary of a Marian model, such as one of OPUS-MT's."""

from typing import Any

from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.pretrained.checks import UnsupportedModelError
from tfm_paper.pretrained.description import Description, parse_config, tokenizer_of
from tfm_paper.pretrained.marian_config import MarianConfig
from tfm_paper.pretrained.marian_weights import from_marian_weights
from tfm_paper.pretrained.repository import Repository
from tfm_paper.storage import files
from tfm_paper.text.characters import truncate
from tfm_paper.text.languages import language_code
from tfm_paper.text.marian_vocabulary import FILES, SOURCE, TARGET
from tfm_paper.text.tokenizer import Tokenizer

# Of each side's pieces, `vocab.json` must have this share. In sound models it has 99.5%.
_LEAST_COVERAGE = 0.9


def describe(repository: Repository, contents: dict[str, Any], target_lang: str) -> Description:
    """Describes a Marian model, given the contents of its `config.json`.

    Args:
        target_lang: If not empty, the language that the user expects the model to write.
    """
    network = parse_config(contents, MarianConfig)
    texts = repository.read_json("tokenizer_config.json")
    if texts.get("separate_vocabs"):
        raise UnsupportedModelError("it has a vocabulary for each side, and our model shares one")
    search = contents | repository.read_json("generation_config.json")
    alpha = search.get("length_penalty")
    settings = network.settings() | {
        "source_lang": texts.get("source_lang") or "",
        "target_lang": texts.get("target_lang") or target_lang,
        "beam_size": search.get("num_beams") or Config.defaults()["beam_size"],
        "alpha": 1.0 if alpha is None else alpha,  # transformers then divides by the length.
    }
    _check_target(target_lang, str(settings["target_lang"]))
    tokenizer = tokenizer_of({name: files.read(repository.require(name)) for name in FILES})
    original_ids = _checked_ids(tokenizer, network)
    return Description(
        settings,
        tokenizer,
        lambda theirs, config: from_marian_weights(theirs, network, config, original_ids),
    )


def _check_target(wanted: str, written: str) -> None:
    if wanted and (language_code(wanted) or wanted) != (language_code(written) or written):
        raise UserError(
            f"--target_lang={truncate(wanted)} is not this model's, which is {truncate(written)}. "
            "Leave the flag out. A Marian model with several target languages is told which to "
            "write by a tag, such as >>fr<<, at the start of each line."
        )


def _checked_ids(tokenizer: Tokenizer, network: MarianConfig) -> list[int]:
    """Checks that a vocabulary suits its network, and returns Marian's id for each of ours."""
    vocabulary = tokenizer.marian
    assert vocabulary
    ids = vocabulary.original_ids
    size = len(tokenizer) - 1  # Marian has no BOS.
    if size != network.vocab_size:
        raise UnsupportedModelError(
            f"vocab.json has {size:,} pieces, and the model {network.vocab_size:,}"
        )
    if ids[tokenizer.EOS] != network.eos_token_id or network.decoder_start_token_id not in ids:
        raise UnsupportedModelError("config.json and vocab.json disagree about the special ids")
    for name in (SOURCE, TARGET):
        if (share := vocabulary.coverage(target=name == TARGET)) < _LEAST_COVERAGE:
            raise UnsupportedModelError(
                f"vocab.json has only {share:.0%} of the pieces of {name}. The model was probably "
                "trained with a vocabulary for each side, and published with one of them"
            )
    return ids
