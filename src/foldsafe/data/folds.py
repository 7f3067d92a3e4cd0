"""Stratified folds that never divide a group."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

INNER_FOLDS = 5  # so that each inner split is 80/20


def by_first_appearance(groups: NDArray) -> NDArray:
    """Number groups from 0, so that only who belongs together matters and not what they were called."""
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def grouped_folds(labels: NDArray, groups: NDArray, count: int, rng: Generator) -> NDArray:
    """Give each row a fold from 0 to `count - 1`, with every class spread as evenly as the groups allow.

    scikit-learn's StratifiedGroupKFold can leave a fold empty, or without a class that could have
    been in it. Here each group, those of the rarest class and the largest first, goes to the fold
    that lacks most of its classes, and then to the one that holds the least of them.
    """
    groups = by_first_appearance(groups)
    labels = np.unique(labels, return_inverse=True)[1]
    members = np.zeros((groups.max() + 1, labels.max() + 1))  # (groups, classes)
    np.add.at(members, (groups, labels), 1)
    if len(members) < count:
        raise ValueError(f"{len(members)} groups cannot fill {count} folds.")
    shares = members / members.sum(axis=0)
    groups_of_class = (members > 0).sum(axis=0)
    rarity = np.where(members > 0, groups_of_class, np.inf).min(axis=1)
    # Sizes are jittered, or the largest groups would meet in the same way in every repeat.
    size = members.sum(axis=1) * rng.uniform(0.7, 1.3, len(members))

    held = np.zeros((count, members.shape[1]))  # each fold's share of each class
    fold_of_group = np.empty(len(members), dtype=int)
    for group in np.lexsort((-size, rarity)):
        share = shares[group]
        gaps_filled = ((held == 0) & (share > 0)) @ (1 / groups_of_class)
        crowding = np.round(held @ share / share.sum(), 12)
        fold = np.lexsort((held.sum(axis=1), crowding, held.any(axis=1), -gaps_filled))[0]
        held[fold] += share
        fold_of_group[group] = fold
    return rng.permutation(count)[fold_of_group][groups]


def inner_masks(labels: NDArray, groups: NDArray, rng: Generator, count: int = INNER_FOLDS) -> list[NDArray]:
    """Masks of the training rows to hold out in turn, in whole groups, leaving every class to learn from."""
    count = min(count, len(np.unique(groups)))
    fold_of_row = grouped_folds(labels, groups, count, rng)
    classes = len(np.unique(labels))
    masks = [fold_of_row == fold for fold in range(count)]
    return [held for held in masks if len(np.unique(labels[~held])) == classes]
