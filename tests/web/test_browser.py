"""The page in Chromium. With FOLDSAFE_REQUIRE_BROWSER set, a missing browser is a failure and not a skip."""

import os
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from pandas.testing import assert_frame_equal
from playwright.sync_api import expect, sync_playwright

import foldsafe
from foldsafe.core.tables import read_table
from foldsafe.web.server import Server
from foldsafe.web.uploads import Limits

NAMES = ("chromium", "chromium-browser", "google-chrome")
# other.example leads to this machine, as in DNS rebinding, and no other name leads anywhere.
RESOLVER = "--host-resolver-rules=MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        found = next(filter(None, map(shutil.which, NAMES)), playwright.chromium.executable_path)
        if not Path(found).exists():
            stop = pytest.fail if os.environ.get("FOLDSAFE_REQUIRE_BROWSER") else pytest.skip
            stop("There is no Chromium: put it on the PATH, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=found, args=[RESOLVER, "--no-proxy-server"])


@pytest.fixture
def context(browser):
    # Closed as a whole, because closing a single page can hang while it navigates.
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        yield context


@pytest.fixture
def page(context, server):
    page = context.new_page()
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    visit(page, server)
    yield page
    assert not errors


def visit(page, server):
    page.goto(server.url)
    expect(page.get_by_role("button", name="Choose files")).to_be_enabled()


def pick(page, files):
    chosen = [{"name": name, "mimeType": "image/png", "buffer": content} for name, content in files.items()]
    page.set_input_files("#files", chosen)


def row(page, name):
    return page.locator("#list > li > button", has_text=name)


@pytest.fixture
def photo(clinic):
    return (clinic / "=1+1.png").read_bytes()


def test_a_photo_gets_its_verdict_probabilities_and_heat_map(page, server, run, clinic):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit(page, server)
    expect(page.get_by_text("not a medical device")).to_be_visible()
    expect(page.get_by_text("cannot tell an unfamiliar image")).to_be_visible()  # it is of format 1
    page.set_input_files("#files", clinic / "patch.png")

    expected = foldsafe.predict(run, clinic / "patch.png").iloc[0]
    assert expected["status"] == "ok"
    expect(page.locator("#detail h2")).to_have_text(expected["predicted"])
    for name in ("<i>patch", "=ring", "spots"):
        expect(page.locator("#detail tr", has_text=name).locator(".n")).to_have_text(
            f"{expected[f'p_{name}']:.0%}"
        )
    expect(page.locator(".screens")).to_have_text(f"Screening for spots: {expected['screen_spots']}")
    expect(page.get_by_alt_text("Heat map for")).to_have_js_property("naturalWidth", 512)
    assert all(address.startswith((server.url, "data:")) for address in requests)


def test_a_dropped_folder_gives_the_csv_of_predict(page, context, run, clinic, tmp_path):
    folder = shutil.copytree(clinic, tmp_path / "clinic")
    (folder / "maps").mkdir()
    (folder / "maps" / ".foldsafe").touch()
    shutil.copy(folder / "patch.png", folder / "maps")
    (folder / "many").mkdir()
    for number in range(101):  # a browser lists a hundred at a time
        (folder / "many" / f"{number}.txt").touch()
    (folder / "film.mp4").write_bytes(bytes(3_000_000))  # past the limit, but only to be ignored

    devtools = context.new_cdp_session(page)
    drag = {"x": 300, "y": 300, "data": {"items": [], "files": [str(folder)], "dragOperationsMask": 1}}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step} | drag)
    expect(page.get_by_role("status")).to_contain_text("7 images")
    expect(page.locator("#ignored summary")).to_contain_text("Ignored 107 files")
    expect(row(page, "trained-on.jpg")).to_contain_text("seen in training")
    expect(row(page, "IM0001").locator("img")).to_be_visible()

    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    table = read_table(download.value.path())
    table["file"] = table["file"].str.removeprefix("clinic/")
    foldsafe.predict(run, folder, out=tmp_path / "predicted.csv")
    assert_frame_equal(table.sort_values("file", ignore_index=True), read_table(tmp_path / "predicted.csv"))


def test_a_bad_file_gets_its_reason_and_names_stay_text(page, photo):
    pick(page, {"<b>x": photo, '<b>x "cut".png': photo[:200], "=1+1": photo})
    expect(page.get_by_role("status")).to_contain_text("1 not read")
    expect(page.locator("#list .file")).to_have_text(["<b>x", '<b>x "cut".png', "=1+1"])
    expect(page.locator("#detail .file")).to_have_text("<b>x")
    expect(page.locator("#about")).to_contain_text("<i>patch, =ring, spots")
    assert page.locator(".file *, .headline *, th i").count() == 0
    row(page, "cut").click()
    expect(page.locator("#detail")).to_contain_text("Damaged or truncated")
    expect(page.locator("#detail table")).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert "\n'=1+1," in download.value.path().read_text(encoding="utf-8")


def test_an_oversized_upload_gets_a_message_and_the_page_keeps_working(page, run, photo):
    pick(page, {"big.png": photo.ljust(3_000_000, b"\0")})
    expect(page.locator("#detail")).to_contain_text("Too large: 3 MB, and the limit is 2 MB")

    with Server(run, 0, Limits(max_file_mb=9, max_request_mb=1, max_megapixels=4)) as strict:
        visit(page, strict)
        with page.expect_response(lambda response: response.status == 413):
            pick(page, {"big.png": photo.ljust(3_000_000, b"\0")})
        expect(page.get_by_role("alert")).to_contain_text("3 MB, and the limit is 1 MB")
        pick(page, {"next.png": photo})
        expect(page.get_by_alt_text("Heat map for")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)
    pick(page, {"late.png": photo})
    expect(page.get_by_role("alert")).to_contain_text("foldsafe serve has stopped")


def test_a_foreign_host_or_origin_is_refused(page, server, tmp_path):
    assert page.goto(server.url.replace("127.0.0.1", "other.example")).status == 403

    form = f'<form method="post" enctype="multipart/form-data" action="{server.url}api/predict"><button>'
    (tmp_path / "index.html").write_text(form)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as other_site:
        Thread(target=other_site.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_site.server_port}/")
        other_site.shutdown()
    with page.expect_response(f"{server.url}api/predict") as refusal:
        page.get_by_role("button").click()
    assert refusal.value.status == 403
    expect(page.locator("body")).to_contain_text("does not answer pages from other sites")


def test_the_report_and_the_card_open(page):
    with page.expect_popup() as report:
        page.get_by_role("link", name="Study report").click()
    expect(report.value.get_by_text("The report")).to_have_css("color", "rgb(1, 2, 3)")
    with page.expect_popup() as card:
        page.get_by_role("link", name="Model card").click()
    expect(card.value.get_by_role("heading")).to_have_text("The card <b>x")


def test_it_works_by_keyboard_at_phone_width(page, photo):
    page.set_viewport_size({"width": 320, "height": 640})
    with page.expect_file_chooser() as chooser:
        for key in ("Tab", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
    names = [f"{number}{'x' * 120}.png" for number in range(3)]
    chooser.value.set_files([{"name": name, "mimeType": "image/png", "buffer": photo} for name in names])
    expect(page.get_by_role("status")).to_contain_text("3 images")

    for key in ("Tab", "Tab", "Tab", "Tab", "End", "ArrowUp"):
        page.keyboard.press(key)
    expect(row(page, names[1])).to_be_focused()
    expect(page.locator("#list > li:nth-child(2) #detail .file")).to_have_text(names[1])
    expect(page.get_by_alt_text("Heat map for")).to_be_visible()
    assert page.locator("html").evaluate("html => html.scrollWidth") == 320

    for key in ("Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#results")).to_be_hidden()
    expect(page.locator("img")).to_have_count(0)
