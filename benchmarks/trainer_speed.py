"""An epoch of our trainer against a plain PyTorch ImageFolder loop: same network, size and augmentation.

python benchmarks/trainer_speed.py FOLDER_OF_CLASSES

Each side has every core. The plain loop takes the better of loading in its own process and in workers.
Ours is timed alone, and as a study runs it: a fold on each core.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from foldsafe.data.store import store_files
from foldsafe.experiment.workers import Advance, Job, cores, run_jobs
from foldsafe.model.fit import Sample, training_rows
from foldsafe.nets.small import SectionCnn, SeparableCnn
from foldsafe.stages.pixels import Resize
from foldsafe.stages.small_networks import Cnn, Ldscnn

EPOCHS = 3
AUGMENTATION = [
    v2.RandomHorizontalFlip(),
    v2.RandomAffine(20, (0.1, 0.1), (0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR),
    v2.ColorJitter(brightness=0.1),
]


def plain_epoch(folder: str, step: Cnn | Ldscnn, side: int, loaders: int) -> float:
    changes = AUGMENTATION if isinstance(step, Ldscnn) else []
    transform = [v2.Resize((side, side)), *changes, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    images = ImageFolder(folder, v2.Compose(transform))
    if isinstance(step, Ldscnn):
        network = SeparableCnn(len(images.classes), step.dropout, step.separable)
        optimiser = torch.optim.Adam(network.parameters())
    else:
        network = SectionCnn(np.zeros(3), np.ones(3), len(images.classes), step.depth, step.width, False)
        optimiser = torch.optim.SGD(network.parameters(), step.learning_rate, step.momentum)
    network.body[0] = nn.Identity()  # the transform has made floats
    batches = torch.utils.data.DataLoader(
        images, step.batch, shuffle=True, num_workers=loaders, persistent_workers=loaders > 0
    )
    seconds = []
    for _ in range(EPOCHS):
        started = time.perf_counter()
        for x, labels in batches:
            optimiser.zero_grad()
            nn.functional.cross_entropy(network.head(network.embed(x.contiguous())), labels).backward()
            optimiser.step()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def our_epoch(step: Cnn | Ldscnn, side: int, sample: Sample) -> float:
    rng = np.random.default_rng(0)
    rows = training_rows((Resize(side), step), sample, rng)
    replace(step, epochs=1).fit(rows, rng)
    started = time.perf_counter()
    replace(step, epochs=EPOCHS).fit(rows, rng)
    return (time.perf_counter() - started) / EPOCHS


def report_epoch(path: Path, step: Cnn | Ldscnn, side: int, sample: Sample, advance: Advance) -> None:
    path.write_text(str(our_epoch(step, side, sample)))
    advance(1)


def main(folder: str) -> None:
    files, labels = zip(*ImageFolder(folder).samples, strict=True)
    digests = np.array([stored.digest for stored in store_files([*map(Path, files)])], dtype=object)
    sample = Sample(digests, np.array(labels), np.arange(len(labels)))
    print("| Network | Plain loop | Ours alone | Ours, a fold on each core |\n|---|---|---|---|")
    for name, step, side in [("CNN, 96 px", Cnn(), 96), ("LDSCNN, 112 px", Ldscnn(), 112)]:
        plain = min(plain_epoch(folder, step, side, loaders) for loaders in (0, cores()))
        alone = our_epoch(step, side, sample)
        with TemporaryDirectory() as scratch:
            paths = [Path(scratch, str(core)) for core in range(cores())]
            run_jobs(
                name, [Job(partial(report_epoch, path, step, side, sample), 1) for path in paths], cores()
            )
            together = 1 / sum(1 / float(path.read_text()) for path in paths)
        ours = " | ".join(f"{seconds:.2f} s ({plain / seconds:.1f}x)" for seconds in (alone, together))
        print(f"| {name} | {plain:.2f} s | {ours} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
