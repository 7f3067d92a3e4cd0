"""`trials.jsonl`: each trial is appended as it ends, and a stopped search resumes from it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from foldsafe.optim import Trial


@dataclass(frozen=True)
class SearchName:
    recipe: str
    repeat: int
    fold: str
    role: str  # "search", or "baseline" for the random search beside it
    optimiser: str


class TrialLog:
    """Several processes may share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)  # a kill may have left half a line

    def lock(self) -> FileLock:
        return FileLock(self.path.with_name(".trials.lock"))

    def done(self, search: SearchName) -> list[Trial]:
        with self.lock():
            lines = self.path.read_bytes().splitlines()
        return [
            Trial(*(line[key] for key in ("trial", "settings", "loss", "seconds", "error")))
            for line in map(json.loads, lines)
            if line.items() >= vars(search).items()
        ]

    def add(self, search: SearchName, trial: Trial) -> None:
        outcome = asdict(trial) | {"seconds": round(trial.seconds, 3)}
        line = asdict(search) | {"trial": outcome.pop("number")} | outcome
        with self.lock(), self.path.open("ab") as file:
            file.write(json.dumps(line).encode() + b"\n")
