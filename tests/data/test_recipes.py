import dataclasses
import pathlib

import pytest

from tfm_paper.config import Config
from tfm_paper.data.checks import check_flags
from trainers import command, train

DATA = pathlib.Path(__file__).parents[2] / "data"
BASE = {
    "num_layers": 6,
    "d_model": 512,
    "d_ff": 2048,
    "num_heads": 8,
    "key_dim": 64,
    "value_dim": 64,
    "dropout": 0.1,
    "label_smoothing": 0.1,
    "positions": "sinusoidal",
    "train_steps": 100_000,
}
BIG = {"d_model": 1024, "d_ff": 4096, "num_heads": 16, "dropout": 0.3, "train_steps": 300_000}
TABLE_3 = {
    "base": {},
    **{
        f"a-heads-{h}": {"num_heads": h, "key_dim": d, "value_dim": d}
        for h, d in [(1, 512), (4, 128), (16, 32), (32, 16)]
    },
    **{f"b-d_k-{d}": {"key_dim": d} for d in (16, 32)},
    **{f"c-layers-{n}": {"num_layers": n} for n in (2, 4, 8)},
    "c-d_model-256": {"d_model": 256, "key_dim": 32, "value_dim": 32},
    "c-d_model-1024": {"d_model": 1024, "key_dim": 128, "value_dim": 128},
    **{f"c-d_ff-{d}": {"d_ff": d} for d in (1024, 4096)},
    **{f"d-dropout-{p}": {"dropout": p} for p in (0.0, 0.2)},
    **{f"d-smoothing-{p}": {"label_smoothing": p} for p in (0.0, 0.2)},
    "e-learned-positions": {"positions": "learned"},
    "big": BIG,
}
# The tokenised files are not in the catalogue, so this recipe's command names them.
FILES = {"multi30k/record.flags": ["--train_source=train.en", "--train_target=train.de"]}


def parsed(path):
    flags = [f"--flagfile={DATA / path}", *FILES.get(path, [])]
    return Config(**command.parse(train.GROUPS, flags))


@pytest.mark.parametrize("path", sorted(str(p.relative_to(DATA)) for p in DATA.rglob("*.flags")))
def test_each_recipe_is_a_config_with_a_corpus(path):
    config = parsed(path)
    check_flags(config)
    assert not config.is_demo
    assert config.source_lang and config.target_lang


@pytest.mark.parametrize("row", TABLE_3)
def test_table_3_changes_what_the_paper_changes(row):
    config = parsed(f"wmt14/table3/{row}.flags")
    assert {name: getattr(config, name) for name in BASE} == BASE | TABLE_3[row]
    assert (config.dataset, config.source_lang, config.target_lang) == ("wmt14", "en", "de")
    assert config.average_checkpoints == 1


@pytest.mark.parametrize(("preset", "averaged"), [("base", 5), ("big", 20)])
def test_the_papers_models_are_their_rows_with_averaging(preset, averaged):
    row = parsed(f"wmt14/table3/{preset}.flags")
    assert parsed(f"wmt14/{preset}.flags") == dataclasses.replace(row, average_checkpoints=averaged)
