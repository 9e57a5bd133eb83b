"""What `convert` learns of a pretrained model before it downloads the weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import DecodeError

from tfm_paper.config.settings import ModelConfig
from tfm_paper.pretrained.checks import UnsupportedModelError
from tfm_paper.storage import records
from tfm_paper.storage.arrays import Arrays
from tfm_paper.text.characters import truncate
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.text.vocabulary_archive import pack

Network = TypeVar("Network")


class Description(NamedTuple):
    """A pretrained model in this package's terms."""

    settings: dict[str, Any]  # Its architecture, languages and search, by the names of our flags.
    tokenizer: Tokenizer
    # Maps the model's weights, by their PyTorch names, to those of our model with these settings.
    convert_weights: Callable[[Arrays, ModelConfig], Arrays]


def parse_config(contents: dict[str, Any], kind: type[Network]) -> Network:
    """Returns the contents of a model's `config.json` as an instance of the dataclass `kind`."""
    try:
        return records.convert(contents, kind)
    except ValueError as error:
        raise UnsupportedModelError(f"its config.json is not understood ({error})") from error


def tokenizer_of(files: Mapping[str, bytes]) -> Tokenizer:
    """Builds this package's tokenizer from the contents of a model's vocabulary files."""
    try:
        return Tokenizer(pack(files))
    except (RuntimeError, ValueError, TypeError, DecodeError) as error:
        cause = truncate(str(error), 200)
        raise UnsupportedModelError(f"its vocabulary is damaged ({cause})") from error
