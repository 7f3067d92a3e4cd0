import base64
import errno
import gc
import shutil
import socket
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

import foldsafe
from foldsafe.core.tables import csv_text, read_table
from foldsafe.web import results, uploads
from foldsafe.web.server import Server
from foldsafe.web.uploads import Limits
from foldsafe.web.wording import in_words

USUAL = Limits(256, 2000, 250)


def post(client, files, **options):
    return client.post("/api/predict", files=[("files", file) for file in files], params=options)


def png(side=32, seed=0):
    file = BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)).resize(
        (side, side)
    ).save(file, "PNG")
    return file.getvalue()


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return [(path.relative_to(folder.parent).as_posix(), path.read_bytes()) for path in paths]


def opened(data_url):
    return Image.open(BytesIO(base64.b64decode(data_url.removeprefix("data:image/jpeg;base64,"))))


def test_a_folder_gives_the_table_that_predict_gives(client, run, clinic, tmp_path):
    answer = post(client, files_of(clinic))
    rows = answer.json()["results"]
    assert [row["file"] for row in rows] == [name for name, _ in files_of(clinic)]
    ignored = {row["file"] for row in rows if row["status"] == "ignored"}
    assert ignored == {"clinic/Thumbs.db", "clinic/._patch.png", "clinic/notes.txt"}
    assert "Shown" not in answer.text

    kept = [row | {"file": row["file"].removeprefix("clinic/")} for row in rows if row["file"] not in ignored]
    table = client.post("/api/csv", json={"results": kept})
    assert table.text == csv_text(foldsafe.predict(run, clinic))
    assert "\n'=1+1.png," in table.text
    (tmp_path / "table.csv").write_bytes(table.content)
    assert {"ok", "unsure", "seen"} < set(read_table(tmp_path / "table.csv")["status"])


def test_a_lone_file_that_is_no_image_gets_a_reason(client):
    files = [("notes.txt", b"text"), ("empty.jpg", b""), ("huge.png", png(2100)), (".DS_Store", b"x")]
    notes, empty, huge, junk = post(client, files).json()["results"]
    assert notes["status"].startswith("not an image")
    assert (empty["headline"], empty["meaning"], empty["p_spots"]) == (
        "Could not be read",
        "An empty file.",
        None,
    )
    assert "4.41 megapixels" in huge["status"]
    assert junk["status"] == "ignored"


def test_more_files_than_one_batch_keep_their_order(client):
    files = [(f"{number}.png", png(seed=number % 3) if number % 5 else b"") for number in range(70)]
    rows = post(client, files).json()["results"]
    alone = [post(client, [("a.png", png(seed=seed))]).json()["results"][0]["p_spots"] for seed in range(3)]
    expected = [pytest.approx(alone[number % 3]) if number % 5 else None for number in range(70)]
    assert [row["p_spots"] for row in rows] == expected


def test_pictures_and_heat_maps_come_when_asked_for(client, clinic):
    files = [("patch.png", (clinic / "patch.png").read_bytes()), ("bad.png", b"bad")]
    assert not {"picture", "heat_map"} & set(post(client, files).json()["results"][0])
    good, bad = post(client, files, picture=70, explain="true").json()["results"]
    assert opened(good["picture"]).size == (64, 48)
    assert opened(good["heat_map"]["picture"]).size == (512, 380)
    assert not {"picture", "heat_map"} & set(bad)


def test_an_unfamiliar_image_gets_no_class_and_no_heat_map(client, monkeypatch):
    def declining(*arguments, verdicts=results.verdicts):
        table = verdicts(*arguments).assign(predicted="", plausible="", status="unfamiliar")
        return table.assign(**dict.fromkeys(table.filter(regex="^p_"), np.nan))

    monkeypatch.setattr(results, "verdicts", declining)
    [row] = post(client, [("cat.png", png())], picture=64, explain="true").json()["results"]
    assert (row["headline"], row["predicted"], row["p_spots"]) == ("No answer", "", None)
    assert "picture" in row
    assert "heat_map" not in row


def test_an_unsure_verdict_names_the_plausible_classes_in_order():
    row = {"predicted": "b", "p_a": 0.3, "p_b": 0.4, "p_ab": 0.1, "p_c": 0.2, "plausible": "a|b|c"}
    assert in_words(row | {"status": "unsure"}, ["a", "ab", "b", "c"]) == (
        "b, a or c?",
        "The model leans to b, but cannot rule out a or c.",
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_everywhere(client, headers):
    answers = [client.get(address, headers=headers) for address in ("/", "/report", "/card", "/api/model")]
    answers.append(client.post("/api/predict", files={"files": ("a.png", png())}, headers=headers))
    assert {answer.status_code for answer in answers} == {403}


def test_a_tunnel_from_another_local_port_is_answered(client):
    assert client.get("/", headers={"Host": "localhost:9000", "Origin": "http://localhost:9000"}).is_success


def test_no_other_file_of_the_run_is_served(client):
    addresses = ("/run.json", "/model/model.json", "/%2e%2e/app.py")
    assert {client.get(address).status_code for address in addresses} == {404}


def test_uploads_past_a_limit_get_413_and_leave_nothing(client, scratch, monkeypatch):
    one = post(client, [("fine.png", png()), ("big.tif", bytes(3_000_000))])
    assert one.status_code == 413
    assert "big.tif is too large, in a request of 3" in one.json()["error"]
    assert "2 MB a file (--max-file-mb)" in one.json()["error"]

    files = [("files", ("part.tif", bytes(2_000_000)))] * 3
    declared = client.post("/api/predict", files=files)
    assert declared.status_code == 413
    assert "6 MB, and the limit is 5 MB" in declared.json()["error"]

    form = client.build_request("POST", "/api/predict", files=files)
    chunked = client.post(
        form.url, content=iter([form.read()]), headers={"Content-Type": form.headers["Content-Type"]}
    )
    assert chunked.status_code == 413
    assert "at least 5" in chunked.json()["error"]

    monkeypatch.setattr(uploads, "MAX_FILES", 2)
    assert [post(client, [("a.png", png())] * count).status_code for count in (3, 2)] == [413, 200]
    assert not list(scratch.iterdir())


def test_a_wrong_request_is_told_how_to_ask(client, scratch):
    form = client.build_request("POST", "/api/predict", files={"files": ("a.png", png())})
    kind = {"Content-Type": form.headers["Content-Type"]}
    answers = [
        client.post(form.url, content=png()),
        client.post(form.url, content=form.read()[:-60], headers=kind),
        client.post(form.url, content=b"", headers=kind),
        client.post(form.url, data={"files": "a.png"}, files={"more": ("a.png", png())}),
        post(client, [("a.png", png())], explain="yes"),
        post(client, [("a.png", png())], picture=9000),
        post(client, [("a.png", png())], explian="true"),
        client.post("/api/csv", json={"results": [1]}),
    ]
    assert [answer.status_code for answer in answers] == [415] + [400] * 7
    assert all(answer.json()["error"] for answer in answers)
    assert not list(scratch.iterdir())


def test_a_full_disk_is_named(client, scratch, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(uploads.Receiver, "write", full)
    answer = post(client, [("a.png", png())])
    assert answer.status_code == 507
    assert f"{scratch}: No space left" in answer.json()["error"]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_no_upload_is_kept_on_disk_or_in_memory(client, scratch, monkeypatch):
    paths, pixels = [], []

    def watched(path, limit, decode=results.decode):
        picture = decode(path, limit)
        paths.append(path)
        pixels.append(weakref.ref(picture.pixels))
        return picture

    monkeypatch.setattr(results, "decode", watched)
    answer = post(client, [("a/b c/name.png", png())], picture=64, explain="true")
    assert answer.headers["Cache-Control"] == "no-store"
    assert [(path.parents[1], path.name) for path in paths] == [(scratch, "upload-0.png")]
    assert not list(scratch.iterdir())
    eventually(lambda: gc.collect() >= 0 and pixels[0]() is None)


@pytest.mark.parametrize("ending", ["the client leaves", "the server stops"])
def test_half_an_upload_is_deleted_quietly(run, scratch, caplog, monkeypatch, ending):
    monkeypatch.setattr("foldsafe.web.server.GRACE_SECONDS", 0.1)
    with Server(run, 0, USUAL) as server:
        address = httpx.URL(server.url)
        with socket.create_connection((address.host, address.port)) as connection:
            connection.sendall(
                b"POST /api/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000\r\n"
                b"Content-Type: multipart/form-data; boundary=B\r\n\r\n"
                b'--B\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\nhalf'
            )
            eventually(lambda: list(scratch.glob("*/*.png")))
            (connection.close if ending == "the client leaves" else server.stop)()
            eventually(lambda: not list(scratch.iterdir()))
    assert not [record for record in caplog.records if record.exc_info]


def test_twenty_clients_at_once_get_their_own_results(client):
    def ask(seed):
        [row] = post(client, [("photo.png", png(seed=seed))], picture=16).json()["results"]
        return row["p_spots"], row["picture"]

    in_turn = [ask(seed) for seed in range(20)]
    assert len(set(in_turn)) == 20
    with ThreadPoolExecutor(20) as clients:
        assert list(clients.map(ask, [*range(20)] * 2)) == in_turn * 2


def test_a_model_finds_its_report_only_inside_its_run(run, client, tmp_path):
    shutil.copytree(run / "model", tmp_path / "model")
    (tmp_path / "report.html").write_text("someone else's")
    for path, documents in ((run / "model", {"report", "card"}), (tmp_path / "model", {"card"})):
        with Server(path, 0, USUAL) as server:
            assert set(client.get(f"{server.url}api/model").json()["documents"]) == documents


def test_a_port_in_use_is_refused_until_its_server_stops(run):
    with Server(run, 0, USUAL) as first:
        port = httpx.URL(first.url).port
        assert first.url == f"http://127.0.0.1:{port}/"
        assert f'href="{first.url}"' in first._repr_html_()
        with pytest.raises(foldsafe.InputError, match=f"Port {port} is in use"):
            Server(run, port, USUAL)
    assert "stopped" in repr(first)
    with pytest.raises(foldsafe.InputError, match="no model"):
        Server(Path(__file__).parent, port, USUAL)
    Server(run, port, USUAL).stop()


def test_impossible_settings_are_refused(run):
    with pytest.raises(foldsafe.InputError, match="no port 70000"):
        Server(run, 70000, USUAL)
    with pytest.raises(foldsafe.InputError, match="--max-file-mb is 0"):
        Limits(0, 1, 1)


def test_serving_needs_no_torch_and_ends_with_the_program(run, clinic):
    program = """
import sys, httpx, pathlib
from foldsafe.web.server import Limits, Server
server = Server(pathlib.Path(sys.argv[1]), 0, Limits(9, 9, 9))
answer = httpx.post(server.url + "api/predict?explain=true", files={"files": open(sys.argv[2], "rb")},
                    trust_env=False, timeout=60)
print("heat_map" in answer.text, "torch" in sys.modules)
"""
    command = [sys.executable, "-c", program, run, clinic / "patch.png"]
    assert subprocess.check_output(command, text=True, timeout=120) == "True False\n"
