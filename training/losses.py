"""The loss against labelled boxes, and the loss against a teacher's dense output."""

import torch
from torch import Tensor
from torch.nn import functional

from training.batches import Batch
from training.network import Grid

SCORE_WEIGHT, BOX_WEIGHT = 2.0, 1.5
BOX_SIDE_IN_SIGMAS = 5.5
MIN_SIGMA_IN_CELLS = 0.55
MIN_CENTRALITY = 0.04
MIN_TEACHER_SCORE = 0.08  # boxes are distilled only in cells with a higher score


def compute_giou_loss(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """Return 1 - generalized IoU for boxes whose coordinates are in dimension 1."""

    def compute_area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).clamp(min=0).unbind(1)
        return width * height

    (low1, high1), (low2, high2) = first_xyxy.chunk(2, 1), second_xyxy.chunk(2, 1)
    intersection = compute_area(torch.maximum(low1, low2), torch.minimum(high1, high2))
    union = compute_area(low1, high1) + compute_area(low2, high2) - intersection + 1e-6
    hull = compute_area(torch.minimum(low1, low2), torch.maximum(high1, high2)) + 1e-6
    return 2 - intersection / union - union / hull


def compute_quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    errors = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return errors * (logits.sigmoid() - targets).square()


def compute_centrality(boxes_xyxy: Tensor, grid_shape: torch.Size, stride: int) -> Tensor:
    """Return (B, boxes, cells) Gaussians that peak at 1 in the cell nearest each box's centre."""
    centres = (boxes_xyxy[..., :2] + boxes_xyxy[..., 2:]) / (2 * stride)
    sides = (boxes_xyxy[..., 2:] - boxes_xyxy[..., :2]) / stride
    sigmas = (sides / BOX_SIDE_IN_SIGMAS).clamp(min=MIN_SIGMA_IN_CELLS)
    profiles = []
    for axis, cell_count in enumerate(reversed(grid_shape)):
        positions = torch.arange(cell_count, device=boxes_xyxy.device) + 0.5
        distances = ((positions - centres[..., axis, None]) / sigmas[..., axis, None]).square()
        profiles.append(((distances.amin(2, keepdim=True) - distances) / 2).exp())
    return (profiles[1][..., None] * profiles[0][..., None, :]).flatten(2)


def compute_label_loss(grid: Grid, first_category_id: int, batch: Batch) -> Tensor:
    """Return the loss of `grid`, whose categories have consecutive ids from `first_category_id`.

    A score's target is the cell's centrality times the quality of its box. A category that is not
    labelled on a view, and the area of an ignored box, contribute no negative examples.
    """
    logits, predicted_boxes = grid.logits.flatten(2), grid.boxes_xyxy.flatten(2)
    category_count = logits.shape[1]
    stride = batch["images"].shape[1] // grid.logits.shape[2]
    with torch.no_grad():
        category_ids = batch["category_ids"] - first_category_id
        is_member = (category_ids >= 0) & (category_ids < category_count)
        is_instance = is_member & ~batch["is_ignored"]
        channel_ids = torch.arange(category_count, device=logits.device)
        membership = category_ids[:, None] == channel_ids[:, None]
        gaussians = compute_centrality(batch["boxes"], grid.logits.shape[2:], stride)
        gaussians *= gaussians > MIN_CENTRALITY
        instance_gaussians = gaussians * is_instance[..., None]
        centrality, owners = instance_gaussians.max(1)
        # Instances of two categories may coincide, as a thermostat and a control panel do.
        is_owner = instance_gaussians > 0.8 * centrality[:, None]
        is_positive = membership.float() @ is_owner.float() > 0
        is_ignored = (membership & batch["is_ignored"][:, None]).float() @ gaussians > 0
        masses = instance_gaussians.sum(2)
        owner_masses = masses.gather(1, owners).clamp(min=1)
        target_boxes = batch["boxes"].transpose(1, 2).gather(2, owners[:, None].expand(-1, 4, -1))
    box_errors = compute_giou_loss(predicted_boxes, target_boxes)
    box_loss = (box_errors * centrality / owner_masses).sum() / is_instance.sum().clamp(min=4)
    with torch.no_grad():
        quality = 0.4 + 0.6 * (1 - box_errors).clamp(min=0)
        targets = is_positive * (centrality * quality)[:, None]
        is_labelled = batch["is_labelled"].narrow(1, first_category_id, category_count)
        # An instance counts by the square root of its cells, so that large ones do not dominate.
        typical_mass = ((masses + 1e-6).log() * is_instance).sum() / is_instance.sum().clamp(min=1)
        positive_weights = (typical_mass.exp() / owner_masses).sqrt().clamp(0.4, 2.5)
        negative_weights = (is_labelled[..., None] & ~is_ignored).float()
        weights = torch.where(is_positive, positive_weights[:, None], negative_weights)
    score_errors = compute_quality_focal_loss(logits, targets) * weights
    score_loss = score_errors.sum() / (targets * weights).sum().clamp(min=8)
    return SCORE_WEIGHT * score_loss + BOX_WEIGHT * box_loss


def compute_distillation_loss(student: Grid, teacher: Grid) -> Tensor:
    targets = teacher.logits.sigmoid()
    width, height = (teacher.boxes_xyxy[:, 2:] - teacher.boxes_xyxy[:, :2]).unbind(1)
    # A box counts by the square root of its area, so that large ones do not dominate.
    weights = (targets.amax(1) - MIN_TEACHER_SCORE).clamp(min=0)
    weights = weights / (width * height).clamp(min=144).sqrt()
    box_errors = compute_giou_loss(student.boxes_xyxy, teacher.boxes_xyxy)
    box_loss = (box_errors * weights).sum() / weights.sum().clamp(min=0.01)
    score_errors = compute_quality_focal_loss(student.logits, targets)
    score_loss = score_errors.sum() / (targets * (targets > 0.1)).sum().clamp(min=8)
    return SCORE_WEIGHT * score_loss + BOX_WEIGHT * box_loss
