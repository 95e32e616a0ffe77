"""The demo models in PyTorch, for timing. Only their layers matter here, not their names."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

CLASSES = 10


def conv_norm(axes: int, narrow: int, wide: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
    conv, norm = (nn.Conv3d, nn.BatchNorm3d) if axes == 3 else (nn.Conv2d, nn.BatchNorm2d)
    return [conv(narrow, wide, kernel, stride, kernel // 2, bias=False), norm(wide)]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def dense_head(features: int) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(features, 128), relu(), nn.Linear(128, CLASSES)]


class Residual(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        stride = wide // narrow
        self.body = nn.Sequential(*conv_norm(2, narrow, wide, 3, stride), relu(), *conv_norm(2, wide, wide))
        self.skip = nn.Sequential(*conv_norm(2, narrow, wide, 1, stride) if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x) + self.skip(x)
        return y.relu_()


def twin(name: str, sample: Sequence[int]) -> nn.Module:
    layers: list[nn.Module] = []
    if name == "mlp":
        layers += dense_head(math.prod(sample))
    elif name == "cnn":
        for narrow, wide in ((sample[0], 32), (32, 64)):
            layers += [*conv_norm(2, narrow, wide), relu(), nn.MaxPool2d(2)]
        layers += dense_head(64 * (sample[1] // 4) * (sample[2] // 4))
    elif name == "cnn3d":
        for narrow, wide in ((sample[0], 16), (16, 32)):
            layers += [*conv_norm(3, narrow, wide), relu(), nn.MaxPool3d(2)]
        layers += [*conv_norm(3, 32, 64), relu(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(64, CLASSES)]
    else:
        layers += [*conv_norm(2, sample[0], 64, 7, 2), relu(), nn.MaxPool2d(3, 2, 1)]
        for narrow, wide in ((64, 64), (64, 128), (128, 256), (256, 512)):
            layers += [Residual(narrow, wide), Residual(wide, wide)]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, CLASSES)]
    return nn.Sequential(*layers)
