"""What training lowers."""

import torch
from torch import Tensor, nn

MARGIN = 0.2


def cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor, smoothing: float) -> Tensor:
    """Summed over members, if the logits have any.

    Rows are weighted, not classes: torch's class weights also multiply the smoothed targets, which
    pushes every row towards a rare class.
    """
    logits = logits.float().reshape(len(labels), logits.shape[1], -1)
    targets = labels[:, None].expand(-1, logits.shape[2])
    losses = nn.functional.cross_entropy(logits, targets, label_smoothing=smoothing, reduction="none")
    return (losses.sum(dim=1) * weights).mean()


def triplet_loss(embedding: Tensor, labels: Tensor) -> Tensor:
    """Batch-hard (Hermans et al. 2017): each anchor's farthest positive against its nearest negative.

    An anchor that lacks either does not count.
    """
    unit = nn.functional.normalize(embedding.float(), dim=1)
    distance = (2 - 2 * unit @ unit.T).clamp(min=1e-12).sqrt()  # the root has no slope at 0
    negative = labels[:, None] != labels
    positive = ~negative & ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    farthest = distance.masked_fill(~positive, 0).amax(dim=1)
    nearest = distance.masked_fill(~negative, 2).amin(dim=1)
    counts = positive.any(dim=1) & negative.any(dim=1)
    return ((farthest - nearest + MARGIN).relu() * counts).sum() / counts.sum().clamp(min=1)
