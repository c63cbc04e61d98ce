"""The losses other than cross-entropy, TF's vote, and the measure that chooses the epoch."""

import torch
from torch import Tensor
from torch.nn import functional


def triplet_loss(embeddings: Tensor, classes: Tensor) -> Tensor:
    """The mean over the semi-hard triplets: those whose negative is further than the positive, but within the margin."""
    margin = 0.1
    unit = functional.normalize(embeddings)
    distance = (2 - 2 * unit @ unit.T).clamp(min=1e-8).sqrt()
    same = classes[:, None] == classes[None, :]
    anchors, positives = torch.nonzero(same & ~torch.eye(len(classes), dtype=torch.bool, device=same.device), as_tuple=True)

    lead = distance[anchors] - distance[anchors, positives][:, None]
    semi_hard = ~same[anchors] & (lead > 0) & (lead < margin)
    losses: Tensor = (margin - lead) * semi_hard
    return losses.sum().div(semi_hard.sum().clamp(min=1))


def contrastive_loss(projections: Tensor) -> Tensor:
    """Each view must pick out the other view of its trace, which is half a batch away."""
    temperature = 0.5
    unit = functional.normalize(projections)
    views = torch.arange(len(unit), device=unit.device)
    similarity = (unit @ unit.T / temperature).masked_fill(views[:, None] == views[None, :], float("-inf"))
    return functional.cross_entropy(similarity, views.roll(len(unit) // 2))


def vote(embeddings: Tensor, known: Tensor, known_classes: Tensor, classes: int) -> Tensor:
    """Each class's fraction of the ten nearest known embeddings, weighted by their similarity. All have length 1."""
    nearest = (embeddings @ known.T).topk(min(10, len(known)))
    weights: Tensor = (nearest.values.double() / 0.1).softmax(1)
    return weights.new_zeros(len(embeddings), classes).scatter_add_(1, known_classes[nearest.indices], weights)


class MacroF1:
    """The mean F1 of the classes, summed up batch by batch. If soft, each prediction is weighted by its probabilities."""

    def __init__(self, classes: int, soft: bool) -> None:
        self.soft = soft
        self.hits = torch.zeros(classes, dtype=torch.float64)
        self.predicted = torch.zeros_like(self.hits)
        self.actual = torch.zeros_like(self.hits)

    def add(self, probabilities: Tensor, classes: Tensor) -> None:
        predictions = probabilities if self.soft else functional.one_hot(probabilities.argmax(1), len(self.hits))
        truth = functional.one_hot(classes, len(self.hits))
        self.hits += (predictions * truth).sum(0)
        self.predicted += predictions.sum(0)
        self.actual += truth.sum(0)

    def value(self) -> float:
        present = self.actual > 0
        return float((2 * self.hits[present] / (self.predicted + self.actual)[present]).mean())
