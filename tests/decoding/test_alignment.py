"""The attention that aligns words: in both engines, how it is chosen, and in the commands."""

import dataclasses
import shutil

import numpy as np
import pytest

from tfm_paper import Translator
from tfm_paper.explain.recording import record
from tfm_paper.export.ctranslate2 import export_ctranslate2
from tfm_paper.inference.engines.ctranslate2_loading import load_export
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.runs.alignment_choice import choose_alignment_rule
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage.checkpoints import Checkpoint


@pytest.mark.parametrize("stored", [AlignmentRule(0, read_back=True), None])
def test_both_engines_read_the_attention_that_the_rule_names(make_run, sentences, stored):
    run = make_run(num_layers=2)
    if stored:
        state = {"step": 0, "alignment": dataclasses.asdict(stored)}
        Checkpoint.final(run.folder).save(state, weights=run.weights)
        run = TrainedRun.open(run.folder.path)
    rule, model = run.alignment_rule, run.load_model()
    assert rule == (stored or AlignmentRule(1, read_back=False))

    sources, targets = (run.tokenizer.encode_batch(s) for s in (sentences[:4], sentences[4:8]))
    export_ctranslate2(run)
    for engine in (load_export(run), TranslationGraph([model], run.tokenizer, run.config, 8, rule)):
        found = engine.align._attend(sources, targets)
        for weights, source, target in zip(found, sources, targets, strict=True):
            trace = record(model, source, run.tokenizer.decoder_input(target))
            steps = trace.attention["cross"].weights[rule.layer].mean(axis=0)[:, :-1]
            np.testing.assert_allclose(weights, steps[1:] if stored else steps[:-1], atol=1e-4)


@pytest.mark.parametrize("planted", [AlignmentRule(1, True), AlignmentRule(2, False)])
def test_the_layer_and_moment_that_link_equal_words_are_chosen(make_run, monkeypatch, planted):
    run, rng = make_run(), np.random.default_rng(0)
    words = ["dog", "cat", "man", "the", "sees", "old"]
    pairs = [tuple(" ".join(rng.permutation(words)) for _ in range(2)) for _ in range(20)]

    def cross_attention(_, source, decoder_input):
        looked_for = np.roll(decoder_input, 0 if planted.read_back else -1, axis=1)
        for layer in range(3):
            is_equal = looked_for[:, :, None] == source.numpy()[:, None, :]
            yield rng.random(is_equal.shape) + is_equal * (layer == planted.layer)

    monkeypatch.setattr("tfm_paper.model.Transformer.cross_attention", cross_attention)
    assert choose_alignment_rule(run.load_model(), run.tokenizer, pairs) == planted


def test_an_export_without_a_rule_still_keeps_tags(make_run, caplog, tmp_path):
    run = make_run()
    shutil.move(f"{export_ctranslate2(run)}/alignment.json", tmp_path)
    (found,) = Translator.load(run.folder.path, engine="ctranslate2").translate(["a <b>dog</b> in"])
    assert found.count("<b>") == found.count("</b>") == 1
    assert "placed by position" in caplog.text


def test_the_commands_print_the_links(trained_run, translator, cli, tmp_path):
    assert TrainedRun.open(trained_run).provenance.alignment
    source, flags = "我 爱 你。", (f"--model_dir={trained_run}", "--alignments")
    ((best,),) = translator.aligned([source])
    links = " ".join(f"{i}-{j}" for i, j in best.links)
    assert {j for _, j in best.links} == set(range(len(best.text.split())))

    done = cli("translate", *flags, stdin=f"{source}\n\n".encode())
    assert done.stdout == f"{best.text}\t{links}\n\t\n"
    (tmp_path / "target").write_text(f"{best.text}\n")
    done = cli("score", *flags, "--source=-", f"--target={tmp_path}/target", stdin=source.encode())
    assert done.stdout.split("\t")[2:] == [f"{links}\n"]
