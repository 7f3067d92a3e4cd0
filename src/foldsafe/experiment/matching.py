"""Which of a model's classes each class of another data set stands for."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foldsafe.core.errors import InputError, some, unknown
from foldsafe.data.classes import class_key, tidy

Renames = Mapping[str, str] | Sequence[str] | str | None  # or as typed: "Monkey Pox=Monkeypox"

BETWEEN_WORDS = re.compile(r"(?<=[^\W\d])[ _-]+(?=\w)")  # not the sign in "HER2-", nor the range in "1-2"


@dataclass(frozen=True)
class Matching:
    """The name under which each class of either side is scored."""

    model: dict[str, str]
    data: dict[str, str]

    @property
    def classes(self) -> list[str]:
        """All that the model can answer."""
        return sorted(set(self.model.values()))

    def answers(self, probabilities: NDArray) -> pd.DataFrame:
        """`predicted, p_<class>...` under those names. The answer is the one that `predict` gives."""
        names = np.array(list(self.model.values()), dtype=object)
        sums = {f"p_{name}": probabilities[:, names == name].sum(axis=1) for name in self.classes}
        return pd.DataFrame({"predicted": names[probabilities.argmax(axis=1)], **sums})


def renames_in(renames: Renames, sides: Mapping[str, Sequence[str]]) -> dict[tuple[str, str], str]:
    """The new name of each class that is renamed, by its side and its `class_key`."""
    meant: dict[str, list[tuple[str, str]]] = {}  # the classes that each way to write OLD stands for
    for side, classes in sides.items():
        for key in map(class_key, classes):
            for spelling in (key, f"{side}:{key}"):
                meant.setdefault(spelling, []).append((side, key))
    if isinstance(renames, Mapping):
        pairs = [(str(old), str(new)) for old, new in renames.items()]
    else:
        pairs = [
            split(text, set(meant)) for text in ([renames] if isinstance(renames, str) else renames or ())
        ]
    renamed = {class_key(old) for old, _ in pairs}
    names: dict[tuple[str, str], str] = {}
    for old, new in ((old.strip(), new.strip()) for old, new in pairs):
        if not old or not new:
            raise InputError(
                f"--rename needs two names, not {old!r} and {new!r}.\nWrite it like Mpox=Monkeypox."
            )
        if class_key(old) not in meant:
            raise InputError(f"--rename: {unknown('class', old, set().union(*sides.values()))}")
        # Both sides would change, where a name that is renamed and also given shows that one was meant.
        if len(meant[class_key(old)]) > 1 and renamed & {class_key(b) for a, b in pairs if a != b}:
            raise InputError(
                f"--rename is ambiguous: both the model and the data have {old!r}.\n"
                f"Write data:{old}={new} or model:{old}={new}."
            )
        for target in meant[class_key(old)]:
            if class_key(names.setdefault(target, tidy(new))) != class_key(new):
                raise InputError(
                    f"--rename gives {old!r} two new names.\n"
                    f"If it covers several classes of the other side, rename each of those to {old!r}."
                )
    return names


def split(text: str, known: set[str]) -> tuple[str, str]:
    """A class's own name may hold the sign, as "grade>=2" does."""
    cuts = [(text[: sign.start()], text[sign.end() :]) for sign in re.finditer("=", text)] or [(text, "")]
    return next((cut for cut in cuts if class_key(cut[0]) in known), cuts[0])


def loose_key(name: str) -> str:
    return BETWEEN_WORDS.sub("", class_key(name))


def match_classes(model: Sequence[str], data: Sequence[str], renames: Renames = None) -> Matching:
    """Rename classes on either side, then match names whatever their case and spacing."""
    given = {"model": model, "data": data}
    new = renames_in(renames, given)
    sides = [{name: new.get((side, class_key(name)), name) for name in given[side]} for side in given]
    # Spacing does count where it is all that tells two classes of one side apart.
    counts = [Counter(map(loose_key, set(map(class_key, side.values())))) for side in sides]

    def key(name: str) -> tuple[bool, str]:
        exact = any(count[loose_key(name)] > 1 for count in counts)
        return exact, class_key(name) if exact else loose_key(name)

    spellings: dict[tuple[bool, str], str] = {}
    matching = Matching(
        *({old: spellings.setdefault(key(name), name) for old, name in side.items()} for side in sides)
    )
    if len(matching.classes) < 2:
        raise InputError(
            f"--rename makes all the model's classes {matching.classes[0]!r}, so it could never be wrong.\n"
            "Keep at least two apart."
        )
    if not set(matching.classes) & set(matching.data.values()):
        raise InputError(
            f"The model's classes ({quoted(model)}) and the data's ({quoted(data)}) have no name in common.\n"
            f'Say which are the same with --rename, once for each, such as --rename "{data[0]}={model[0]}".'
        )
    return matching


def quoted(names: Iterable[str]) -> str:
    return some(map(repr, names), 10)
