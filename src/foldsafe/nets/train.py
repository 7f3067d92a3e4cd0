"""The one training loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import BatchNorm2d
from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from foldsafe.core.errors import InputError
from foldsafe.nets.classifier import Classifier
from foldsafe.nets.hardware import has_fast_bfloat16, training_device, within_memory
from foldsafe.nets.losses import cross_entropy, triplet_loss
from foldsafe.nets.schedule import Schedule


@dataclass(frozen=True, eq=False)
class Examples:
    load: Callable[[NDArray], NDArray]  # from row numbers to a batch
    labels: NDArray
    weights: NDArray


@contextmanager
def seeded(rng: Generator, device: torch.device) -> Iterator[None]:
    """Seed initial weights and dropout, and leave the caller's own torch generators as they were."""
    on_cpu = device.type == "cpu"
    with (
        torch.random.fork_rng([] if on_cpu else [0], device_type=device.type),
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
    ):
        seed = int(rng.integers(2**63))
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(seed)
        yield


def train_network(
    make: Callable[[], Classifier],
    train: Examples,
    schedule: Schedule,
    rng: Generator,
    watched: Examples | None = None,
) -> Classifier:
    """Build and fit a network, and return it on the CPU, ready to predict.

    Given rows to watch, it keeps the weights of the epoch with their lowest loss, and stops early.
    """
    device = training_device(schedule.light)
    with seeded(rng, device), within_memory(device):
        network = make().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        lowest, waited, best = math.inf, 0, None
        for _ in epochs(network, train, schedule, rng):
            if watched is None:
                continue
            loss, waited = mean_loss(network, watched, schedule), waited + 1
            if loss < lowest:
                lowest, waited, best = loss, 0, deepcopy(network.state_dict())
            if waited == schedule.patience:
                break
    if best is not None:
        network.load_state_dict(best)
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError(
            f"Training diverged at a learning rate of {schedule.learning_rate:.3g}.\nLower it in the recipe."
        )
    network.zero_grad()
    return network.cpu().eval()


def epochs(network: Classifier, train: Examples, schedule: Schedule, rng: Generator) -> Iterator[None]:
    """Train, and yield after each epoch."""
    batches = math.ceil(len(train.labels) / schedule.batch)
    optimiser = optimiser_of(network, schedule)
    course = course_of(optimiser, schedule, batches)
    norms = [layer for layer in network.modules() if isinstance(layer, BatchNorm2d)]
    for _ in range(schedule.epochs):
        network.train()
        # Even batches: a last one of a single row would take as large a step as the others.
        for rows in np.array_split(rng.permutation(len(train.labels)), batches):
            # A plain mean at first, or a short run would predict with the statistics' arbitrary start.
            for norm in norms:
                norm.momentum = max(0.1, 1 / (course.last_epoch + 1))
            optimiser.zero_grad()
            batch_loss(network, train, rows, schedule).backward()
            optimiser.step()
            course.step()
        yield


def optimiser_of(network: Classifier, schedule: Schedule) -> Optimizer:
    weights, rate, decay = network.parameters(), schedule.learning_rate, schedule.weight_decay
    if schedule.optimiser == "sgd":
        return SGD(weights, rate, schedule.momentum, weight_decay=decay, foreach=True)
    return (AdamW if schedule.optimiser == "adamw" else Adam)(weights, rate, weight_decay=decay, fused=True)


def course_of(optimiser: Optimizer, schedule: Schedule, batches: int) -> LRScheduler:
    if schedule.course == "one-cycle":
        return OneCycleLR(optimiser, schedule.learning_rate, total_steps=schedule.epochs * batches)
    if schedule.course == "steps":
        return LambdaLR(optimiser, lambda step: schedule.step_factor(step / batches))
    return LambdaLR(optimiser, lambda step: 1.0)


def batch_loss(network: Classifier, examples: Examples, rows: NDArray, schedule: Schedule) -> Tensor:
    device = next(network.parameters()).device
    x = torch.from_numpy(examples.load(rows)).to(device)
    labels = torch.tensor(examples.labels[rows], dtype=torch.long, device=device)
    weights = torch.tensor(examples.weights[rows], dtype=torch.float32, device=device)
    with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
        embedding = network.embed(x)
        logits = network.head(embedding)
    loss = cross_entropy(logits, labels, weights, schedule.label_smoothing)
    return loss + schedule.triplet * triplet_loss(embedding, labels) if schedule.triplet else loss


@torch.no_grad()
def mean_loss(network: Classifier, examples: Examples, schedule: Schedule) -> float:
    network.eval()
    count = len(examples.labels)
    batches = np.array_split(np.arange(count), math.ceil(count / schedule.batch))
    return sum(len(rows) * batch_loss(network, examples, rows, schedule).item() for rows in batches) / count
