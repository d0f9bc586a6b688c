import pytest
import torch

from training.losses import compute_label_loss
from training.network import decode_grid


@pytest.mark.parametrize("is_ignored", [False, True])
def test_only_labelled_categories_have_negative_examples(is_ignored: bool) -> None:
    raw = torch.zeros(1, 4 + 2, 8, 8, requires_grad=True)
    batch = {
        "images": torch.zeros(1, 64, 64, 3),
        "boxes": torch.tensor([[[12.0, 12, 28, 28]]]),
        "category_ids": torch.tensor([[0]]),
        "is_ignored": torch.tensor([[is_ignored]]),
        "is_labelled": torch.tensor([[True, False]]),
    }
    compute_label_loss(decode_grid(raw, 8), 0, batch).backward()

    assert raw.grad is not None
    labelled, unlabelled = raw.grad[0, 4:]
    assert labelled[2, 2] == 0 if is_ignored else labelled[2, 2] < 0
    assert labelled[7, 7] > 0
    assert not unlabelled.any()
