"""`--corpus download`, against a stand-in for the hub on this machine."""

import hashlib
import io
import json
import shutil
import tarfile
from http.server import BaseHTTPRequestHandler

import pytest
from helpers import ENVIRONMENT, ROOT, run, serving, write

from givekws.corpora.hub import _unpack
from givekws.errors import UserError

COMMIT = "a" * 40


@pytest.fixture(autouse=True)
def hubs_own_timeout(monkeypatch):
    """A machine may set one for its proxy that a plain connection to these servers refuses as too large."""
    monkeypatch.setitem(ENVIRONMENT, "HF_HUB_ETAG_TIMEOUT", "10")


def hub(files, gated=False, answers=lambda path: True):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, status, headers = self.path.partition("?")[0], 200, {"X-Repo-Commit": COMMIT}
            if not answers(path):
                status, body = 404, b""
            elif "/resolve/" in path and gated:
                status, body = 401, b""
                headers["X-Error-Code"] = "GatedRepo"
            elif "/resolve/" in path:
                body = files[path.split("/", 6)[6]]
                headers["ETag"] = hashlib.sha1(body).hexdigest()
            elif "/tree/" in path:
                body = json.dumps(
                    [{"type": "file", "path": n, "size": len(b), "oid": COMMIT} for n, b in files.items()]
                )
            else:
                body = json.dumps({"id": "corpus", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]})
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for key, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    return Handler


def test_the_gate_is_explained_and_an_open_corpus_is_unpacked(corpus, work, tmp_path):
    for number, query in enumerate(["blue", "green"]):
        write(tmp_path / "set/label", **{f"pair_{number}.txt": f"enrollment:blue\tquery:{query}\tlabel:{1 - number}"})
        for side, clip in (("enroll", "m1-blue"), ("query", f"m2-{query}")):
            for kind in ("wav", "mp4"):
                shutil.copy(
                    corpus / f"media/{clip}.{kind}", write(tmp_path / "set" / kind) / f"pair_{number}_{side}.{kind}"
                )
    shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    files = dict.fromkeys(["data/train.zip", "data/dev.zip"], (tmp_path / "set.zip").read_bytes())
    command = [ROOT / "egs/misp_qeks/run.sh", "--corpus", "download", "--work-dir", work, "--stop-stage", 1, "--nj", 1]
    variables = {"HF_HOME": str(tmp_path / "home"), "HF_TOKEN": ""}
    with serving(hub(files, gated=True)) as address:
        assert "is gated. Ask its owner" in run(*command, status=1, HF_ENDPOINT=address, **variables).stderr
    with serving(hub(files, gated=False)) as address:
        assert "data/train: 3 utterances" in run(*command, HF_ENDPOINT=address, **variables).stderr
    assert "data/train is up to date" in run(*command, HF_ENDPOINT=address, **variables).stderr


def test_a_download_that_broke_off_is_not_taken_for_whole(work, tmp_path):
    """The hub's client gives back a folder that has files in it, if it cannot ask what else there is."""
    files = {"README.md": b"text", "data/train.zip": b"zip"}
    write(work / "downloads", **{"README.md": "text"})
    command = [ROOT / "egs/misp_qeks/run.sh", "--corpus", "download", "--work-dir", work, "--stop-stage", 1]
    for answers in (lambda path: False, lambda path: "/tree/" in path):
        with serving(hub(files, answers=answers)) as address:
            said = run(*command, status=1, HF_ENDPOINT=address, HF_HOME=str(tmp_path / "home"), HF_TOKEN="").stderr
        assert "cannot fetch" in said or "train.zip did not arrive whole" in said


def tar(path, **members):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
            else:
                member.size = len(content)
            archive.addfile(member, None if member.issym() else io.BytesIO(content))
    return path


def test_a_tar_file_is_unpacked_and_stays_in_its_folder(tmp_path):
    folder = write(tmp_path / "downloads")
    _unpack(tar(folder / "train.tar.gz", **{"wav/a.wav": b"audio", "wav/b.wav": "a.wav"}))
    assert [file.read_bytes() for file in folder.glob("train/wav/*")] == [b"audio", b"audio"]
    for members in ({"../../escaped": b"x"}, {"out": str(tmp_path), "out/escaped": b"x"}):
        with pytest.raises(UserError, match="cannot unpack"):
            _unpack(tar(folder / "bad.tgz", **members))
    assert not list(tmp_path.rglob("escaped"))
