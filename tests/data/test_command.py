import gzip
import json
import pathlib

from tfm_paper import Config
from tfm_paper.runs.setup import prepare_run


def test_prepare_prints_the_report_and_saves_the_settings(cli, write, run):
    """The file is as Tatoeba's: a BOM, bare quotes, a credit, a blank last line."""
    rows = [f'"Run," said {i}.\t{i}说：“跑。”\tCC-BY 2.0 (France) #{i}\r\n' for i in range(40)]
    path = write("cmn.txt.gz", gzip.compress("".join([*rows, "\r\n"]).encode("utf-8-sig")))
    done = cli("prepare", f"--model_dir={run.path}", f"--train_file={path}", "--columns=2,1")
    assert done.returncode == 0, done.stderr
    assert ["Pairs", "read", "40"] in map(str.split, done.stdout.splitlines())
    assert 'source: 0说：“跑。”\n  target: "Run," said 0.' in done.stdout
    assert "With --source_lang and --target_lang" in done.stderr
    assert json.loads(pathlib.Path(run.config).read_text())["columns"] == "2,1"
    # The saved settings are enough from then on.
    assert cli("prepare", f"--model_dir={run.path}").stdout == done.stdout


def test_a_misfit_corpus_exits_2_with_one_message_and_saves_nothing(cli, write, run):
    source, target = write("a.en", "a\nb\nc\n"), write("a.de", "x\ny\n")
    flags = [f"--model_dir={run.path}", f"--train_source={source}", f"--train_target={target}"]
    done = cli("prepare", *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert f"{source} has 3 lines and {target} has 2" in done.stderr
    assert not run.read_settings()


def test_labels_give_the_languages_until_another_reading_is_asked_for(write, pairs, run):
    def languages(**flags):
        data = prepare_run(Config.for_run(run.path, vocab_size=300, **flags))
        config = Config.for_run(run.path)
        return config.source_lang, config.target_lang, data.valid[0]

    turned = write("v.tsv", [("Deutsch", "Englisch"), ("Ja.", "Yes.")])
    table, forth = write("a.tsv", [("English", "German"), *pairs]), ("en", "de", ("Yes.", "Ja."))
    assert languages(train_file=table, valid_file=turned) == languages() == forth
    assert languages(columns="de,en")[:2] == ("de", "en")
    assert languages(train_file=write("b.tsv", pairs), columns="")[:2] == ("", "")
    assert languages(train_file=table) == forth
    assert languages(source_lang="de") == ("de", "en", ("Ja.", "Yes."))
