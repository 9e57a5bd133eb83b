"""What a run's data was prepared from, and so whether it may be used again.

The manifest is written last, so only a whole preparation has one.
"""

import dataclasses
import hashlib
import json
import os
from dataclasses import dataclass
from typing import Any, Self

from tfm_paper import storage
from tfm_paper.config import CorpusConfig, VocabularyConfig, saved_settings
from tfm_paper.data.corpus import Corpus
from tfm_paper.data.statistics import Report
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir, from_stored
from tfm_paper.tokenizer import Tokenizer

_NAME = "manifest.json"


@dataclass(frozen=True)
class Manifest:
    flags: dict[str, Any]  # The corpus and vocabulary settings that it was made with.
    inputs: str  # A digest of the files' bytes, and of how they were read.
    pairs: str  # A digest of the training pairs' text.
    holds_out: bool  # Whether the validation set came out of the training set.
    inherited: bool  # Whether the vocabulary came from --init_from.
    vocabulary: str  # A digest of vocab.model.
    fingerprint: str  # A digest of the training ids.
    shards: list[str]
    sizes: dict[str, int]  # The bytes of every other file in the folder.
    report: Report

    @classmethod
    def read(cls, run: RunDir) -> Self | None:
        """Returns the run's manifest, if it has one that can be read."""
        try:
            stored = json.loads(storage.read(os.path.join(run.data, _NAME)))
            flags = CorpusConfig.defaults() | VocabularyConfig.defaults() | stored["flags"]
            report = from_stored(Report, stored["report"])
            return from_stored(cls, stored | {"flags": flags, "report": report})
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def is_whole(self, run: RunDir) -> bool:
        """Tells whether every file is still there, as after a copy that was not cut short."""
        try:
            return digest(storage.read(run.vocabulary)) == self.vocabulary and all(
                storage.size(os.path.join(run.data, name)) == size
                for name, size in self.sizes.items()
            )
        except OSError:
            return False

    def suits(self, run: RunDir, config: VocabularyConfig, tokenizer: Tokenizer | None) -> bool:
        """Tells whether the prepared data will do, provided that the corpus has not changed."""
        same = digest(tokenizer.serialized) == self.vocabulary if tokenizer else not self.inherited
        settings = VocabularyConfig.of(config).items()
        return same and settings <= self.flags.items() and self.is_whole(run)

    def knows_the_paths(self, run: RunDir, config: CorpusConfig) -> bool:
        """A path that the run already knows may have gone since. A new one may be mistyped."""
        flags = CorpusConfig.of(config).items()
        return flags <= self.flags.items() or flags <= saved_settings(run).items()

    def check_same_pairs(self, run: RunDir, corpus: Corpus, pairs_digest: str) -> None:
        """Refuses a change to what a run has begun to train on."""
        remedy = f"To train on with a change, start a new --model_dir with --init_from={run.path}."
        if pairs_digest != self.pairs:
            raise UserError(
                f"The pairs of {corpus.train.flags} are not those that {run.path} has trained on "
                f"({self.report.description}): the files differ, or --columns or the languages "
                f"do. {remedy}"
            )
        if self.holds_out != (not corpus.valid):
            flags = corpus.valid.flags if corpus.valid else "--valid_file or --valid_source"
            raise UserError(
                f"Adding or removing {flags} changes which pairs are held out of training, and "
                f"{run.path} has begun to train. {remedy}"
            )

    def publish(self, run: RunDir, draft: str, vocabulary: bytes) -> None:
        """Replaces the run's prepared data with that in the local folder `draft`."""
        storage.remove(os.path.join(run.data, _NAME))
        for name in storage.list_dir(run.data):
            # Only ours: with --model_dir=. this folder may well hold the user's own corpus.
            if name.startswith("train-") and name.endswith(".npz"):
                storage.remove(os.path.join(run.data, name))
        storage.make_dirs(run.data)
        for name in self.sizes:
            source, target = os.path.join(draft, name), os.path.join(run.data, name)
            storage.write(target, storage.read(source))
            os.remove(source)
        storage.write(run.vocabulary, vocabulary)
        text = json.dumps(dataclasses.asdict(self), indent=2)
        storage.write(os.path.join(run.data, _NAME), f"{text}\n".encode())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def trained_tokenizer(
    manifest: Manifest | None, run: RunDir, config: VocabularyConfig
) -> Tokenizer:
    """Returns the tokenizer that a run's weights depend on, and refuses any change to it."""
    saved = manifest.flags if manifest else saved_settings(run)
    for name, value in VocabularyConfig.of(config).items():
        if saved.get(name, value) != value:
            raise UserError(
                f"--{name}={value} differs from the {saved[name]} that {run.path} has trained "
                "with. Leave the flag out, or name a new --model_dir."
            )
    tokenizer = Tokenizer.load(run.path)
    if manifest and digest(tokenizer.serialized) != manifest.vocabulary:
        raise UserError(f"{run.vocabulary} is not the one that this run trained with. Restore it.")
    return tokenizer
