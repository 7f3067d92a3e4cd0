"""How well a model's memory tells unfamiliar images, and copies of its training images.

    FOLDSAFE_DATA=... python benchmarks/models_recognition.py [default|fast]... [--scale]

No head is trained, as the memory does not depend on it. With --scale, only its size and time are measured.
"""

import io
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import skimage
import sklearn
from PIL import Image, ImageOps

from foldsafe.auditing.copies import find_overlap
from foldsafe.auditing.embedding import embed
from foldsafe.data.store import pixels_of, store_files, store_pixels
from foldsafe.experiment.memory import MOST_REFERENCES, embedded, memory_of
from foldsafe.model.familiarity import embeddings_of, fit_familiarity, nearest_strangers
from foldsafe.model.fit import Sample, shared_steps
from foldsafe.model.seen import CANDIDATES, Fingerprints
from foldsafe.recipe.catalogue import load_recipe

DATA = Path(os.environ["FOLDSAFE_DATA"])
CHANGES = {
    "saved again": lambda image: image,
    "halved": lambda image: image.reduce(2),
    "mirrored": ImageOps.mirror,
    "turned 90": lambda image: image.rotate(90, expand=True),
    "turned 20": lambda image: image.rotate(20, Image.Resampling.BICUBIC),
    "cropped to 70% a side": lambda image: ImageOps.crop(image, round(0.15 * min(image.size))),
}
CHANGED_IMAGES = 25


def stored(paths):
    return [each.digest for each in store_files(list(paths))]


def table_of(name):
    table = pd.read_csv(DATA / "tables" / f"{name}.csv")
    return table.assign(digest=stored(DATA / name / file for file in table["file"]))


def changed(digests, change):
    for digest in digests:
        file = io.BytesIO()
        change(Image.fromarray(pixels_of(digest))).save(file, "JPEG", quality=60)
        yield store_pixels(np.array(Image.open(file)))


def everyday():
    folders = Path(skimage.__file__).parent / "data", Path(sklearn.__file__).parent / "datasets" / "images"
    return stored(path for folder in folders for path in sorted(folder.glob("*.[pj][np]g")))


def blank_and_noise():
    """But for black and white, other colours and draws than those that the memory holds."""
    rng = np.random.default_rng(1)
    colours = [(0, 0, 0), (255, 255, 255), (224, 172, 150), (141, 85, 36), *rng.integers(256, size=(6, 3))]
    pictures = [np.full((200, 300, 3), colour) for colour in colours]
    for side in (32, 128, 256, 400):
        pictures.append(rng.integers(256, size=(side, side, 3)))
        pictures.append(rng.normal(128, 50, (side, side, 1)).repeat(3, axis=2))
        pictures.append(rng.normal((200, 150, 130), 12, (side, side, 3)))
    return [store_pixels(picture.clip(0, 255).astype(np.uint8)) for picture in pictures]


class Trial:
    def __init__(self, recipe, name, table):
        chain = load_recipe(Path(recipe)).chain({})
        labels, groups = (pd.factorize(table[column])[0] for column in ("label", "group"))
        train = Sample(table["digest"].to_numpy(), labels, groups)
        self.memory, _ = memory_of(chain, (), train, np.random.default_rng(0))
        self.lens, self.files = shared_steps(chain)[:2], set(table["digest"])
        print(f"\n{recipe}, trained on {name}")

    def nearest(self, digests):
        embeddings = embedded(list(digests), self.lens)
        return embeddings, *self.memory.familiarity.nearest(embeddings, CANDIDATES)

    def unfamiliar(self, what, digests):
        embeddings, _, similarities = self.nearest(digests)
        show("unfamiliar", what, self.memory.familiarity.declines(embeddings, similarities))

    def seen(self, what, digests):
        digests = list(digests)
        pairs = zip(digests, self.nearest(digests)[1], strict=True)
        holds = self.memory.fingerprints.holds
        show("seen", what, [digest in self.files or holds(pixels_of(digest), rows) for digest, rows in pairs])


def show(status, what, marks):
    print(f"  {status:<11}{what:<34}{sum(marks):>5} of {len(marks):<5}{np.mean(marks):7.1%}", flush=True)


def measure(recipes):
    msid, msld, figshare, copies = map(table_of, ("msid", "msld", "figshare", "msld-copies"))
    ours, theirs = msid["digest"].tolist(), msld["digest"].tolist()
    links = find_overlap(ours, embed(ours), theirs, embed(theirs))
    shared = msid.index.isin([link.a for link in links])
    skin = pd.concat([msid, msld])
    for recipe in recipes:
        for name, table, other in (("MSID", msid, figshare), ("Figshare", figshare, skin)):
            train, held_out = table[table["fold"] != 5], table[table["fold"] == 5]
            trial = Trial(recipe, f"folds 1 to 4 of {name}", train)
            trial.unfamiliar("fold 5", held_out["digest"])
            trial.unfamiliar("the other kind", other["digest"])
            trial.unfamiliar("everyday pictures", everyday())
            trial.unfamiliar("blank and noise", blank_and_noise())
            trial.seen("fold 5", held_out["digest"])
            trial.seen("100 of the other kind", other["digest"].sample(100, random_state=0))
            for what, change in CHANGES.items():
                trial.seen(what, changed(train["digest"].sample(CHANGED_IMAGES, random_state=0), change))
        trial = Trial(recipe, "MSLD", msld)
        trial.seen("its augmented files", copies["digest"])
        trial.seen("MSID, with a copy in MSLD", msid["digest"][shared])
        trial.seen("the rest of MSID", msid["digest"][~shared])
        trial = Trial(recipe, "every other slice of Figshare's fold 5", held_out[::2])
        trial.seen("the slices between", held_out["digest"][1::2])


def scale():
    """The parts that grow with the training set, on random vectors and hashes."""
    rng = np.random.default_rng(0)
    embeddings = embeddings_of(rng.normal(size=(MOST_REFERENCES, 384)))
    groups = np.arange(MOST_REFERENCES) // 4
    started = time.process_time()
    similarities = nearest_strangers(embeddings, groups)[1]
    familiarity = fit_familiarity(embeddings, groups % 3, groups, similarities, embeddings[:17])
    print(f"Setting the threshold: {time.process_time() - started:.1f} s of CPU")
    real = Trial("default", "MSLD", table_of("msld")).memory.fingerprints
    rows = rng.integers(len(real.counts), size=MOST_REFERENCES)
    hashes = rng.integers(2**64, size=(100_000, 4), dtype=np.uint64)
    grown = Fingerprints(hashes, real.tolerance, real.landmarks[rows], real.counts[rows])
    size = familiarity.references.nbytes + grown.landmarks.nbytes + 2 * hashes.nbytes  # digests as hashes
    pictures = [pixels_of(digest) for digest in table_of("msid").query("label == 'Normal'")["digest"][:64]]
    started = time.process_time()
    for picture, rows in zip(pictures, familiarity.nearest(embeddings[:64], CANDIDATES)[0], strict=True):
        grown.holds(picture, rows)
    each = (time.process_time() - started) / len(pictures)
    print(f"At 100,000 training images: {size / 1e6:.0f} MB, and {1000 * each:.0f} ms of CPU for each image")


if __name__ == "__main__":
    scale() if "--scale" in sys.argv else measure(sys.argv[1:] or ["default", "fast"])
