"""The catalogue against a loopback server that holds small files of the published layout."""

import gzip
import hashlib
import http.server
import io
import json
import os
import pathlib
import shutil
import tarfile
import threading
import types

import pytest
import sacrebleu

import tfm_paper
from tfm_paper.data import catalogue
from tfm_paper.errors import UserError

PUBLISHED = dict(catalogue.WMT_CHECKSUMS)
EUROPARL, CRAWL, NEWS, NEWSTEST_2013, NEWSTEST_2014 = PUBLISHED


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:]
        self.server.asked.append(name)
        faults = self.server.faults.get(name)
        fault, content = faults.pop(0) if faults else "", self.server.files[name]
        self.send_response(503 if fault == "busy" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut": content[:20], "wrong": content[::-1]}.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for both publishers in every test, so that none can reach the network."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.asked = {}, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(catalogue, "WMT_URL", server.url)
        monkeypatch.setattr(catalogue, "MULTI30K_URL", server.url)
        monkeypatch.setattr("pooch.core.time", types.SimpleNamespace(sleep=lambda _: None))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def archive(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, text in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def plain(pairs, side):
    return "".join(f"{pair[side]}\n" for pair in pairs)


def sgml(pairs, side):
    segments = "".join(f'<seg id="{i}">{pair[side]}</seg>\n' for i, pair in enumerate(pairs, 1))
    return f'<srcset setid="news">\n<doc docid="a&b">\n<p>\n{segments}</p>\n</doc>\n</srcset>\n'


@pytest.fixture
def publish(server, monkeypatch):
    def publish(name, members):
        server.files[name] = content = archive(members)
        algorithm = PUBLISHED[name].partition(":")[0]
        checksum = f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"
        monkeypatch.setitem(catalogue.WMT_CHECKSUMS, name, checksum)

    return publish


@pytest.fixture
def wmt14(publish, pairs, tmp_path):
    """Publishes 180 pairs to train on and 10 in each other set, and returns the flags."""
    others = {"training/europarl-v7.fr-en.fr": "Non\n", "../outside": "No\n"}
    for name, stem, part in [
        (EUROPARL, "training/europarl-v7.de-en", pairs[:60]),
        (CRAWL, "commoncrawl.de-en", pairs[60:120]),
        (NEWS, "training/news-commentary-v9.de-en", pairs[120:180]),
    ]:
        english = plain(part, 0).replace(" ", "\r", 1)  # A stray CR must shift nothing.
        publish(name, others | {f"{stem}.en": english, f"{stem}.de": plain(part, 1)})
    # sacreBLEU knows the members' names apart from us.
    for name, dataset, part in [
        (NEWSTEST_2013, "wmt13", pairs[180:190]),
        (NEWSTEST_2014, "wmt14/full", pairs[190:]),
    ]:
        known = sacrebleu.DATASETS[dataset].langpairs
        members = known["en-de"] + known["de-en"]
        publish(name, {member: sgml(part, member.endswith(".de.sgm")) for member in members})
    return {"dataset": "wmt14", "data_dir": tmp_path / "corpus"}


@pytest.fixture
def multi30k(server, monkeypatch, pairs, tmp_path):
    parts = {"train": pairs[:180], "val": pairs[180:190], "test_2016_flickr": pairs[190:]}
    for stem, part in parts.items():
        for language, side in (("en", 0), ("de", 1), ("fr", 1)):
            name = f"{stem}.{language}.gz"
            server.files[name] = content = gzip.compress(plain(part, side).encode())
            checksum = hashlib.sha256(content).hexdigest()
            monkeypatch.setitem(catalogue.MULTI30K_SHA256, name, checksum)
    return {"dataset": "multi30k", "data_dir": tmp_path / "corpus"}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_the_test_sets_have_sacrebleus_checksums():
    for name, dataset in ((NEWSTEST_2013, "wmt13"), (NEWSTEST_2014, "wmt14/full")):
        assert sacrebleu.DATASETS[dataset].data[0].endswith(name)
        assert PUBLISHED[name] == f"md5:{sacrebleu.DATASETS[dataset].md5[0]}"


@pytest.mark.slow
@pytest.mark.usefixtures("no_export")
def test_wmt14_goes_from_download_to_training_steps(wmt14, server, run):
    server.faults = {EUROPARL: ["cut"], CRAWL: ["wrong"]}
    small = {"num_layers": 1, "d_model": 16, "d_ff": 16, "batch_tokens": 256, "beam_size": 1}
    config = tfm_paper.Config(
        model_dir=run.path, preset="base", train_steps=3, log_every=1, **small, **wmt14
    )
    result = tfm_paper.train(config)
    rows = map(json.loads, pathlib.Path(run.metrics).read_text().splitlines())
    assert [row["step"] for row in rows if row.get("loss", 0) > 0] == [1, 2, 3]
    assert result.data == "wmt14 (en-de)"
    assert result.test


def test_wmt14_gives_its_pairs_either_way_from_one_download(wmt14, server, prepared, stored, pairs):
    data = prepared(**wmt14)
    assert (stored(data.shards), data.valid, data.test) == (
        pairs[:180],
        pairs[180:190],
        pairs[190:],
    )
    assert prepared(**wmt14, source_lang="de").test == [(de, en) for en, de in pairs[190:]]
    assert server.asked == list(PUBLISHED)


def test_only_the_named_members_are_unpacked(wmt14, prepared, tmp_path):
    prepared(**wmt14)
    unpacked = files_in(wmt14["data_dir"]) - set(map(os.path.basename, PUBLISHED))
    assert len(unpacked) == 10
    assert all(name.endswith((".en", ".de")) for name in unpacked)
    assert sorted(os.listdir(tmp_path)) == ["corpus", "run"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("cut", "connection broke"), ("wrong", "checksum is not"), ("busy", "answered 503")],
)
def test_a_fault_is_retried_and_leaves_no_file(wmt14, server, prepared, fault, cause):
    server.faults = {CRAWL: [fault] * 5}
    with pytest.raises(UserError, match=f"commoncrawl.tgz could not be downloaded: .*{cause}"):
        prepared(**wmt14)
    assert files_in(wmt14["data_dir"]) == {os.path.basename(EUROPARL)}
    assert prepared(**wmt14).report.kept == 180
    assert (server.asked.count(EUROPARL), server.asked.count(CRAWL)) == (1, 6)


def test_with_no_network_the_message_says_what_to_put_where(wmt14, server, prepared, write):
    server.shutdown()
    server.server_close()
    write(f"corpus/{os.path.basename(CRAWL)}", server.files[CRAWL])
    with pytest.raises(UserError, match="cannot be reached") as raised:
        prepared(**wmt14)
    advice, *urls = str(raised.value).split("\n  ")
    assert str(wmt14["data_dir"]) in advice
    assert urls == [server.url + name for name in PUBLISHED if name != CRAWL]
    for name, content in server.files.items():
        write(f"corpus/{os.path.basename(name)}", content)
    assert prepared(**wmt14).report.kept == 180


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_archive_of_the_users_is_named(wmt14, server, prepared, write, damage):
    whole = server.files[CRAWL]
    # Stored without compression, a changed letter shows only in gzip's checksum at the very end.
    changed = gzip.compress(gzip.decompress(whole), 0).replace(b".\n", b"!\n", 1)
    write(f"corpus/{os.path.basename(CRAWL)}", whole[:300] if damage == "cut" else changed)
    with pytest.raises(UserError, match=r"commoncrawl\.tgz is damaged .* Delete it"):
        prepared(**wmt14)
    assert not any(name.startswith("commoncrawl") for name in files_in(wmt14["data_dir"]))


def test_an_archive_without_its_member_is_named(wmt14, publish, prepared):
    publish(CRAWL, {"commoncrawl.de-en.en": "Alone\n"})
    with pytest.raises(UserError, match=r"holds no commoncrawl\.de-en\.de"):
        prepared(**wmt14)


def test_multi30k_fetches_only_what_the_folder_lacks(multi30k, server, prepared, write, pairs):
    write("corpus/train.en", plain(pairs[:180], 0))
    data = prepared(**multi30k)
    assert (data.report.kept, data.valid, data.test) == (180, pairs[180:190], pairs[190:])
    assert len(server.asked) == 5
    assert prepared(**multi30k, source_lang="fr").report.description == "multi30k (fr-en)"
    assert server.asked[5:] == ["train.fr.gz", "val.fr.gz", "test_2016_flickr.fr.gz"]


def test_a_prepared_run_does_not_download_again(multi30k, server, prepared):
    first = prepared(**multi30k)
    shutil.rmtree(multi30k["data_dir"])
    server.asked.clear()
    assert prepared(**multi30k) == first
    assert not server.asked


def test_a_folder_that_cannot_be_made_is_named(multi30k, prepared, write):
    with pytest.raises(UserError, match=r"--data_dir=.* cannot be written to"):
        prepared(**multi30k | {"data_dir": write("file", "")})


def test_the_catalogue_takes_its_languages_by_any_name(multi30k, prepared, pairs):
    data = prepared(**multi30k, target_lang="English")
    assert data.test == [(de, en) for en, de in pairs[190:]]
    assert prepared(**multi30k, source_lang="en-GB", target_lang="deu").test == pairs[190:]
