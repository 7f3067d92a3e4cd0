"""Time a paper's method from an empty cache, and then the rest of its experiment.

python benchmarks/papers.py PAPER DATA TABLE FOLDER [--study-only]

FOLDER gets the cache and both run folders. Stand-ins are used, and their weights should be downloaded.
"""

import sys
from pathlib import Path

from measure import measured


def main(paper: str, data: str, table: str, folder: str, *options: str) -> None:
    cache, given = Path(folder, "cache"), (data, "--labels", table, "--stand-ins")
    if cache.exists():
        sys.exit(f"{cache} exists. Name a new folder.")
    commands = {"study": ("study", "--recipe", paper), "reproduce": ("reproduce", paper)}
    for name in ["study"] if "--study-only" in options else commands:
        seconds, gigabytes = measured(*commands[name], *given, "--out", Path(folder, name), cache=cache)
        print(f"{paper}, {name}: {seconds / 60:.1f} min, {gigabytes:.1f} GB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
