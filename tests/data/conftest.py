import random

import pytest

from tfm_paper.config import Config
from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers import open_pairs
from tfm_paper.data.shards import read_shard
from tfm_paper.runs.setup import prepare_run
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

WORDS = {
    "the": "der",
    "dog": "Hund",
    "sees": "sieht",
    "small": "kleine",
    "bear": "Bär",
    "street": "Straße",
    "today": "heute",
    "green": "grün",
    "and": "und",
    "runs": "läuft",
}


@pytest.fixture
def write(tmp_path):
    """Writes text as UTF-8, bytes as they are, or pairs as TSV, and returns the path."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(f"{source}\t{target}\n" for source, target in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


@pytest.fixture
def read(write):
    """Writes a file, and returns the pairs that are read from it."""

    def read(name, content, **flags):
        return [pair[:2] for pair in open_pairs(write(name, content), Reading(**flags)).pairs]

    return read


@pytest.fixture
def pairs():
    """200 distinct English-German pairs, translated word for word."""
    rng = random.Random(0)
    sentences = [rng.choices(list(WORDS), k=rng.randint(2, 9)) for _ in range(200)]
    return [
        (f"{' '.join(words)} {i}.", f"{' '.join(map(WORDS.get, words))} {i}.")
        for i, words in enumerate(sentences)
    ]


@pytest.fixture
def run(tmp_path):
    return RunDir(tmp_path / "run")


@pytest.fixture
def prepared(run):
    """Prepares `run`, or another `model_dir`, with a small vocabulary."""
    return lambda **flags: prepare_run(Config(**{"model_dir": run.path, "vocab_size": 400} | flags))


@pytest.fixture
def begin_training(run):
    """Gives `run`, or another folder, weights. Its training pairs may then no longer change."""
    return lambda folder=run: Checkpoint.final(folder).save({"step": 1}, weights={})


@pytest.fixture
def stored(run):
    """Turns the ids of shards back into pairs of text."""

    def stored(shards, run=run):
        vocabulary = Tokenizer.load(run.path)

        def texts(ids, lengths):
            ends = lengths.cumsum()
            spans = zip(ends - lengths, ends, strict=True)
            return [vocabulary.decode(ids[start:end].tolist()) for start, end in spans]

        return [
            pair
            for shard in map(read_shard, shards)
            for pair in zip(texts(*shard[:2]), texts(*shard[2:]), strict=True)
        ]

    return stored
