"""What the page adds to the model's own time, and twenty clients at once.

    python benchmarks/serve_speed.py RUN IMAGE_FOLDER

The model's own time is that of `predict` with the model loaded: reading, decoding and the verdict.
Needs Chromium on the PATH, and the dev extra.
"""

import argparse
import multiprocessing
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

from foldsafe.core.cache import digest_of
from foldsafe.core.limits import MAX_MEGAPIXELS
from foldsafe.core.progress import console
from foldsafe.data.decode import decode
from foldsafe.data.scan import find_files
from foldsafe.model.bundle import Model, load_model
from foldsafe.model.predict import predict_files, verdicts
from foldsafe.web.server import Server
from foldsafe.web.uploads import Limits

ROUNDS, CLIENTS, WAVES = 3, 20, 8
# From the choice of files until every verdict is on the page, by the page's own clock.
STOPWATCH = """() => {
  const download = document.getElementById("download");
  window.seconds = new Promise((stop) => addEventListener("change", (start) => new MutationObserver(() => {
    if (!download.disabled) stop((performance.now() - start.timeStamp) / 1000);
  }).observe(download, { attributes: true }), true));
}"""


def serve(run: Path, parent: Connection) -> None:
    server = Server(run, 0, Limits(256, 2000, MAX_MEGAPIXELS))
    parent.send(server.url)
    server.wait()


def seconds(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def through_page(page: Page, url: str, files: list[Path]) -> float:
    page.goto(url)
    page.wait_for_selector("#choose-files:enabled")
    page.evaluate(STOPWATCH)
    page.set_input_files("#files", files)
    taken = page.evaluate("() => window.seconds")
    page.wait_for_selector('[aria-busy="true"]', state="detached")  # the first image's heat map
    if page.locator("#list [data-kind]:not([data-kind=unread])").count() != len(files):
        sys.exit("The page did not give a verdict on every image.")
    return taken


def show(name: str, own: float, served: float) -> None:
    print(f"| {name} | {1000 * own:.1f} ms | {1000 * served:.1f} ms | {served / own - 1:+.0%} |")


def compare_folders(model: Model, url: str, files: list[Path]) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        through_page(page, url, files[:2])  # Chromium is still busy starting
        rounds = [
            (seconds(predict_files, model, files, MAX_MEGAPIXELS), through_page(page, url, files))
            for _ in range(ROUNDS)
        ]
    show(f"{len(files)} images, in Chromium", *np.median(rounds, axis=0) / len(files))


def ask(client: httpx.Client, file: Path) -> dict:
    answer = client.post("/api/predict?picture=128", files={"files": (file.name, file.read_bytes())})
    return answer.raise_for_status().json()["results"][0]


def compare_singles(model: Model, client: httpx.Client, files: list[Path]) -> None:
    def alone(file: Path) -> None:
        verdicts(model, [decode(file).pixels], [digest_of(file)])

    own, served = zip(*[(seconds(alone, file), seconds(ask, client, file)) for file in files], strict=True)
    show("One image a request", median(own), median(served))


def crowd(client: httpx.Client, files: list[Path], server: psutil.Process) -> None:
    """Each client's answer must be the one that its image gets alone. An error ends the benchmark."""
    alone = [ask(client, file) for file in files]
    wrong, memory = 0, []
    with ThreadPoolExecutor(len(files)) as clients:
        for _ in range(WAVES):
            together = clients.map(lambda file: ask(client, file), files)
            wrong += sum(one != other for one, other in zip(alone, together, strict=True))
            memory.append(f"{server.memory_info().rss / 1e6:.0f}")
    print(f"\n{len(files)} clients at once, {WAVES} times: no errors, {wrong} answers that differ from alone")
    print(f"The server's memory after each time, in MB: {', '.join(memory)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--seconds", type=float, default=3, help="of the model's own work in a round")
    arguments = parser.parse_args()
    console.quiet = True

    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(
        target=serve, args=(arguments.run, theirs), daemon=True
    )
    server.start()
    theirs.close()
    model = load_model(arguments.run)
    files = list(find_files(arguments.images).images.values())
    np.random.default_rng(0).shuffle(files)
    predict_files(model, files[:2], MAX_MEGAPIXELS)
    url = ours.recv()
    each = seconds(predict_files, model, files[:8], MAX_MEGAPIXELS) / 8

    print("| Per image | The model alone | Served | Added |\n|---|---|---|---|")
    compare_folders(model, url, files[: max(2, round(arguments.seconds / each))])
    with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
        compare_singles(model, client, files[:CLIENTS])
        crowd(client, files[:CLIENTS], psutil.Process(server.pid))


if __name__ == "__main__":
    main()
