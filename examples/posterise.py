"""Two methods of your own. `posterise.yaml` sets them beside the baselines."""

from torch import Tensor
from torch.nn.functional import cross_entropy


class Posterise:
    """Keeps the highest `bits` of each colour, so that fine differences of stain vanish."""

    def __init__(self, bits: int = 4) -> None:
        self.mask = 256 - 2 ** (8 - bits)

    def __call__(self, images: Tensor) -> Tensor:
        return images & self.mask


class Smoothed:
    """Cross-entropy that gives a share of each label to the other classes."""

    def __init__(self, share: float = 0.1) -> None:
        self.share = share

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits, targets, label_smoothing=self.share)
