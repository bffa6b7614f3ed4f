"""A job reads a finished input, in the version that it listed, and keeps a URL's secrets."""

import io
import json
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import infer_storage_options

import stacking
from stacking import InputError, TryLater, jobs
from stacking.credentials import without_credentials
from stacking.storage.files import list_files
from tests.conftest import QUICK
from tests.support.processes import Cluster


@pytest.fixture
def night(cards, tmp_path):
    (tmp_path / "in").mkdir()
    path = tmp_path / "in" / "night.csv"
    pd.read_parquet(cards / "night.parquet").to_csv(path, index=False)
    return path


def swap_two_rows(path):
    """Keeps the size and the mtime."""
    status = path.stat()
    header, first, second, *rest = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([header, second, first, *rest]))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_only_content_makes_a_new_version(cards, night, tmp_path):
    score = partial(stacking.score, cards / "model", night, tmp_path / "s")
    score()
    [listed] = list_files(night)
    night.chmod(0o660)  # as Kubernetes does for `fsGroup`
    with listed.open() as stream:
        assert stream.read() == night.read_bytes()
    assert score()["unchanged"]
    swap_two_rows(night)
    assert not score()["unchanged"]


def test_file_that_changes_while_it_is_read_is_refused(night):
    [listed] = list_files(night)
    with pytest.raises(TryLater, match="has changed"), listed.open():
        swap_two_rows(night)


@pytest.mark.skipif(
    not os.path.exists("/proc/self/cwd"), reason="needs a path that differs by process"
)
def test_worker_with_an_older_copy_scores_nothing(cards, night, tmp_path, monkeypatch):
    older = shutil.copytree(night.parent, tmp_path / "older")
    swap_two_rows(night)
    command = (
        "score",
        cards / "model",
        "/proc/self/cwd/night.csv",
        "--out",
        tmp_path / "s",
        "--json",
    )
    with Cluster(workers=0) as cluster:
        cluster.add_worker(cwd=older)
        assert "another copy" in cluster.run(*command, cwd=night.parent).finish(75).err
        shutil.copy(night, older)
        assert not cluster.run(*command, cwd=night.parent).finish().json()["rows"].get("resumed")
    assert list(pd.read_parquet(tmp_path / "s").transaction) == list(pd.read_csv(night).transaction)


@pytest.mark.parametrize("table", ["in", "in/", "in/*.csv", "i*", "i*/n*.csv", "in/*.parquet"])
def test_folder_that_spark_is_writing_is_not_ready(cards, night, tmp_path, table):
    (night.parent / "_temporary").mkdir()
    table = f"{tmp_path}/{table}"
    for job in (
        partial(stacking.score, cards / "model", table, tmp_path / "s"),
        partial(stacking.train, table, "fraud", tmp_path / "m", recipe=QUICK),
        partial(jobs.evaluate, cards / "model", table),
    ):
        with pytest.raises(TryLater, match="_temporary"):
            job()


def test_unfinished_last_day_does_not_hold_up_the_others(cards, night, tmp_path):
    for day in ("2025-02-01", "2025-02-02"):
        shutil.copytree(night.parent, tmp_path / day)
    (tmp_path / day / "_temporary" / "0").mkdir(parents=True)
    with pytest.raises(TryLater, match="1 of 2 days"):
        stacking.score(
            cards / "model", tmp_path / "{date}", tmp_path / "s", date="2025-02-01..2025-02-02"
        )


class SignedFiles(SimpleHTTPRequestHandler):
    def send_head(self):
        if "sig=SECRET" in self.path or "Authorization" in self.headers:
            return super().send_head()
        return self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(cards, night):
    shutil.copytree(cards / "model", night.parent / "model")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SignedFiles, directory=night.parent)
    ) as server:
        server.handle_error = lambda *_: None  # clients hang up once they have read enough
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "template", ["http://{host}/{name}?sig=SECRET{n}", "http://me:SECRET{n}@{host}/{name}"]
)
def test_credentials_are_neither_stored_nor_a_change(host, night, tmp_path, template):
    def url(name, n=0):
        return template.format(host=host, name=name, n=n)

    def score(n):
        return stacking.score(
            url("model/model.npz", n), url("night.csv", n), tmp_path / "s", alerts=3
        )

    results = [
        score(1),
        jobs.profile(url("night.csv"), out=tmp_path / "p.html"),
        jobs.inspect(url("model")),
    ]
    results.append(jobs.evaluate(url("model"), url("night.csv")))
    roles = {"id": "transaction", "drop": "card", "unlabeled": url("night.csv")}
    results.append(stacking.train(url("night.csv"), "fraud", tmp_path / "m", recipe=QUICK, **roles))
    assert results[0]["inputs"][0]["url"] == f"http://{host}/night.csv"
    assert results[2]["metrics"]
    assert "SECRET" not in json.dumps(results, default=str)
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()
    ]
    assert score(2)["unchanged"]
    swap_two_rows(night)
    assert not score(2)["unchanged"]
    with pytest.raises(InputError) as refusal:
        jobs.profile(url("absent.csv"), out=tmp_path / "p.html")
    assert "SECRET" not in str(refusal.value)


def test_workers_can_open_a_signed_url(cards, host, tmp_path):
    with Cluster() as cluster:
        table = f"http://{host}/night.csv?sig=SECRET"
        job = cluster.run(
            "score", cards / "model", table, "--out", tmp_path / "s", "--json"
        ).finish()
    assert job.json()["rows"]["scored"] == 3000
    assert "SECRET" not in job.out + job.err


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("See https://h/a.csv?x=1&sig=a/b%3D. Then", "See https://h/a.csv. Then"),
        ("url='https://token@h/a?key'", "url='https://h/a'"),
        ("ftp://me@corp:p@ss@h:21/a", "ftp://h:21/a"),
        ("s3://KEY:se/cret@bucket/a", "s3://bucket/a"),
        ("abfss://box@account/a?sv=1&sig=2", "abfss://box@account/a"),
        ("s3://bucket/part-?.parquet", None),
        ("http://h:8000/a@b.csv", None),
        ("s3://bucket/10:30/a@b.csv", None),
        ("/data/what?a=b.csv", None),
    ],
)
def test_only_credentials_are_hidden(text, shown):
    assert without_credentials(text) == (shown or text)


class Hosted(MemoryFileSystem):
    """Like FTP and HDFS, it takes its host from the URL and leaves it out of paths."""

    protocol = "hosted"
    store, pseudo_dirs = {}, [""]

    def __init__(self, host=None, password=None, **_):
        super().__init__()
        if (host, password) != ("lake", "SECRET"):
            raise ConnectionRefusedError

    def _open(self, path, mode="rb", **options):
        stream = super()._open(path, mode, **options)
        return io.BytesIO(stream.getvalue()) if mode == "rb" else stream

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"].rstrip("/")

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {
            key: value
            for key, value in infer_storage_options(url).items()
            if key in ("host", "password")
        }


def test_url_keeps_its_host(cards, night, tmp_path):
    fsspec.register_implementation("hosted", Hosted, clobber=True)
    Hosted("lake", "SECRET").pipe_file("/in/night.csv", night.read_bytes())
    result = stacking.score(cards / "model", "hosted://me:SECRET@lake:21/in", tmp_path / "s")
    assert result["inputs"][0]["url"] == "hosted://lake:21/in/night.csv"
    assert result["rows"]["scored"] == 3000
