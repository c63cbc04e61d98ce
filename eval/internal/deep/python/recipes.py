"""How long, in what batches and at what rate each network is trained."""

import math
from dataclasses import dataclass, replace
from typing import Callable, Dict, Iterable

import torch
from torch import nn, optim

from job import Job
from networks import get_min_length

# A schedule gives the fraction of the rate to use, from the epochs done and the epochs in all.
Schedule = Callable[[float, int], float]


def constant(done: float, epochs: int) -> float:
    return 1.0


def stairs(done: float, epochs: int) -> float:
    return math.pow(0.74, done // 30)


def one_cycle(done: float, epochs: int) -> float:
    """Rises through the first part of the training, and then falls to nothing."""
    warm_up = 0.15
    fraction = done / epochs
    return min(0.04 + 0.96 * fraction / warm_up, (1 - fraction) / (1 - warm_up))


@dataclass(frozen=True)
class Recipe:
    optimizer: Callable[[Iterable[nn.Parameter], float], optim.Optimizer]
    rate: float
    batch: int
    epochs: int = 30
    schedule: Schedule = constant
    length: int = 0  # of the input, which is truncated or padded to it
    pretraining: int = 0  # epochs of contrasting views, before the others
    projection: int = 0  # the hidden width of pre-training's head; by default that of the features
    compression: float = 0.0  # if set, an input x becomes log(1 + compression * x), with its sign
    smoothing: float = 0.0  # of the labels
    together: int = 1  # so many traces of a class come in a row, which gives TF its pairs
    fresh_norms: bool = False  # batch normalisation forgets earlier epochs, which are stale if an epoch has few steps
    soft_f1: bool = False  # choose the epoch by probabilities, which is steadier on a small validation set


# WFlib's settings, as of January 2025.
PUBLISHED: Dict[str, Recipe] = {
    "ares": Recipe(optim.AdamW, 2e-3, 512, epochs=300, schedule=stairs),
    "awf": Recipe(optim.RMSprop, 8e-4, 256),
    "bapm": Recipe(optim.Adam, 5e-4, 128),
    "df": Recipe(optim.Adamax, 2e-3, 128),
    "netclr": Recipe(optim.Adam, 3e-4, 256, pretraining=100),
    "rf": Recipe(optim.Adam, 5e-4, 200),
    "tf": Recipe(optim.Adam, 1e-4, 512),
    "tiktok": Recipe(optim.Adamax, 2e-3, 128),
    "tmwf": Recipe(optim.Adam, 5e-4, 80),
    "varcnn": Recipe(optim.Adam, 1e-3, 50),
}


def cycle(rate: float, epochs: int = 12, compression: float = 0.0, together: int = 1, pretraining: int = 0) -> Recipe:
    return Recipe(optim.AdamW, rate, 32, epochs, one_cycle, pretraining=pretraining, projection=512,
                  compression=compression, smoothing=0.1, together=together, fresh_norms=True, soft_f1=True)


# The fast recipes, before they are sized to the data. AWF and BAPM are small and learn slowly.
FAST: Dict[str, Recipe] = {
    "ares": cycle(1e-3),
    "awf": cycle(4e-3, epochs=30),
    "bapm": cycle(3e-3, epochs=30),
    "df": cycle(3e-3),
    "netclr": cycle(1e-3, pretraining=3),
    "rf": cycle(3e-3, epochs=18),
    "tf": cycle(1e-3, together=4),
    "tiktok": cycle(3e-3),
    "tmwf": cycle(5e-4),
    "varcnn": cycle(1e-3, compression=1000),
}

UNTRUNCATED_FRACTION = 0.9  # of the training traces are not truncated
REFERENCE_ROW_COUNT = 1200  # a smaller training set gets more epochs
MAX_EPOCHS = 40
STEPS_PER_EPOCH = 250  # past this, batches grow
MAX_BATCH = 256


def fit_recipe(recipe: Recipe, job: Job) -> Recipe:
    """Fits a recipe's length, batch, rate and epochs to the training set."""
    used = torch.sort(job.train.measure_lengths()).values
    length = int(used[math.ceil(UNTRUNCATED_FRACTION * (len(used) - 1))])

    batch = recipe.batch
    while batch < MAX_BATCH and job.train.count > STEPS_PER_EPOCH * batch:
        batch *= 2
    rate = recipe.rate * (batch / recipe.batch) ** 0.25
    batch = job.train.count // max(1, round(job.train.count / batch))  # so that few rows are left over

    stretch = max(1.0, REFERENCE_ROW_COUNT / job.train.count)
    epochs = min(round(recipe.epochs * stretch), MAX_EPOCHS)
    return replace(recipe, length=length, batch=batch, rate=rate, epochs=epochs)


def choose_recipe(job: Job) -> Recipe:
    if job.recipe == "published":
        recipe = replace(PUBLISHED[job.network], length=job.train.length)
    else:
        recipe = fit_recipe(FAST[job.network], job)

    if job.epochs is not None:
        pretraining = math.ceil(recipe.pretraining * job.epochs / recipe.epochs)
        recipe = replace(recipe, epochs=job.epochs, pretraining=pretraining)
    return replace(recipe, length=max(recipe.length, get_min_length(job.network)))
