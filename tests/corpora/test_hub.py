"""`--corpus download`, against a stand-in for the hub on this machine."""

import hashlib
import json
import shutil
from http.server import BaseHTTPRequestHandler

from helpers import ROOT, run, serving, write

COMMIT = "a" * 40


def hub(files, gated):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, status, headers = self.path.partition("?")[0], 200, {"X-Repo-Commit": COMMIT}
            if "/resolve/" in path and gated:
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
