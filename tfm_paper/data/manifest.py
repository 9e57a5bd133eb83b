"""What a run's data was prepared from, and so whether it may be used again.

The manifest is written last, so only a whole preparation has one.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from tfm_paper.config import saved_settings
from tfm_paper.config.settings import LANGUAGES, CorpusConfig, VocabularyConfig
from tfm_paper.data import shards, splits
from tfm_paper.data.corpus import Corpus, MissingFileError, find_corpus
from tfm_paper.data.report import Report
from tfm_paper.data.sample import take_sample
from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.storage import files, records
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer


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
    texts: dict[str, str] = field(default_factory=dict)  # A digest of each set's text file.

    @classmethod
    def read(cls, run: RunDir) -> Self | None:
        """Returns the run's manifest, if it has one that can be read."""
        try:
            manifest = records.read_record(cls.path(run), lambda found: records.convert(found, cls))
            manifest.report.full(), manifest.report.short(), manifest.report.longest
        except (ValueError, LookupError):  # A report that lacks a part is damage too.
            return None
        defaults = corpus_flags(CorpusConfig()) | VocabularyConfig.defaults()
        flags = {n: tuple(v) if isinstance(v, list) else v for n, v in manifest.flags.items()}
        return dataclasses.replace(manifest, flags=defaults | flags)

    @staticmethod
    def path(run: RunDir) -> str:
        return os.path.join(run.data, "manifest.json")

    def damage(self, run: RunDir) -> CorruptFileError | None:
        """Reads every file, and returns the fault of the first that is not as it was written."""
        try:
            for name, size in self.sizes.items():
                path = os.path.join(run.data, name)
                if not files.exists(path) or files.size(path) != size:
                    return CorruptFileError(path, "it is missing, or has another size")
            for name in splits.NAMES:
                splits.read_stored(run.data, name)
            texts = {os.path.join(run.data, name): value for name, value in self.texts.items()}
            for path, expected in ({run.vocabulary: self.vocabulary} | texts).items():
                if not files.exists(path) or digest(files.read(path)) != expected:
                    return CorruptFileError(path, "it is missing, or has changed")
            if shards.fingerprint(f"{run.data}/{name}" for name in self.shards) != self.fingerprint:
                return CorruptFileError(run.data, "its shards are not those of its manifest")
        except CorruptFileError as fault:
            return fault
        return None

    def suits(self, config: VocabularyConfig, tokenizer: Tokenizer | None) -> bool:
        """Tells whether the prepared data will do, provided that the corpus has not changed."""
        same = tokenizer.digest == self.vocabulary if tokenizer else not self.inherited
        return same and VocabularyConfig.of(config).items() <= self.flags.items()

    def knows_the_paths(self, run: RunDir, config: CorpusConfig) -> bool:
        """A path that the run already knows may have gone since. A new one may be mistyped."""
        flags = {n: v for n, v in corpus_flags(config).items() if v or n not in LANGUAGES}.items()
        # Format 1, which has no `texts`, noted a corpus's new place only in the run's settings.
        return flags <= self.flags.items() or (
            not self.texts and flags <= saved_settings(run).items()
        )

    def note_the_paths(self, run: RunDir, config: CorpusConfig) -> None:
        """For a corpus that was moved, and is otherwise the same."""
        if (flags := self.flags | corpus_flags(config)) != self.flags:
            files.write(self.path(run), dataclasses.replace(self, flags=flags)._json())

    def check_same_pairs(self, run: RunDir, corpus: Corpus, pairs_digest: str) -> None:
        """Refuses a change to what a run has begun to train on."""
        remedy = f"To train on with a change, start a new --model_dir with --init_from={run.path}."
        if pairs_digest != self.pairs:
            raise UserError(
                f"The pairs of {corpus.train[0].flags} are not those that {run.path} has trained "
                f"on ({self.report.description}): the files differ, or --columns or the languages "
                f"do. To go on, name the files as they were. {remedy}"
            )
        if self.holds_out != (not corpus.valid):
            flags = corpus.valid.flags if corpus.valid else "--valid_file or --valid_source"
            raise UserError(
                f"Adding or removing {flags} changes which pairs are held out of training, and "
                f"{run.path} has begun to train. {remedy}"
            )

    def has_the_training_files(self, corpus: Corpus, config: CorpusConfig) -> bool:
        """Tells whether they are the same, byte for byte, and the flags choose the same of them.

        They may still give other pairs than were stored, since a release can mend a misreading.
        """
        training = {name: value for name, value in corpus_flags(config).items() if "train" in name}
        then = CorpusConfig(**{name: self.flags[name] for name in corpus_flags(config)} | training)
        try:
            earlier = find_corpus(then, download=False)
        except MissingFileError:
            return False
        if earlier.digest(then) != self.inputs or self.holds_out != (not corpus.valid):
            return False
        read_by = ("columns", "encoding", *LANGUAGES)
        if all(getattr(then, name) == getattr(config, name) for name in read_by):
            return True
        return take_sample(earlier.train).digest == take_sample(corpus.train).digest

    def publish(self, run: RunDir, draft: str, vocabulary: bytes) -> None:
        """Replaces the run's prepared data with that in the local folder `draft`."""

        def contents() -> Iterator[tuple[str, bytes]]:
            for name in self.sizes:
                yield os.path.join(run.data, name), files.read(os.path.join(draft, name))
                os.remove(os.path.join(draft, name))
            yield run.vocabulary, vocabulary
            yield self.path(run), self._json()

        files.write_together(contents())
        for name in files.list_dir(run.data):  # The folder may well hold the user's files too.
            if shards.SHARD_NAME.fullmatch(name) and name not in self.shards:
                files.remove(os.path.join(run.data, name))

    def _json(self) -> bytes:
        return f"{json.dumps(dataclasses.asdict(self), indent=2)}\n".encode()


def corpus_flags(config: CorpusConfig) -> dict[str, Any]:
    """The weights have no say in what is prepared."""
    return {name: v for name, v in CorpusConfig.of(config).items() if name != "corpus_weights"}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def check_same_vocabulary(manifest: Manifest | None, run: RunDir, config: VocabularyConfig) -> None:
    """Refuses a change to the settings of a vocabulary that weights depend on."""
    saved = saved_settings(run) or (manifest.flags if manifest else {})
    for name, value in VocabularyConfig.of(config).items():
        if saved.get(name, value) != value:
            raise UserError(
                f"--{name}={value} differs from the {saved[name]} that {run.path} has trained "
                "with. Leave the flag out, or name a new --model_dir."
            )
