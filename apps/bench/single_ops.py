"""Single convs, linear layers and max pools, beside the faster of PyTorch's two layouts."""

import json
import subprocess
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from timing import last_layout, let_threads_rest, median_ms, print_heading, print_row
from torch import Tensor


class Case(NamedTuple):
    name: str
    input: tuple[int, ...]
    kernel: int
    stride: int = 1
    filters: int = 0  # none for a pool
    groups: int = 1

    @property
    def padding(self) -> int:
        return (self.kernel - 1) // 2

    @property
    def weight(self) -> tuple[int, ...]:
        return (self.filters, self.input[1] // self.groups, *[self.kernel] * (len(self.input) - 2))


CASES = [
    Case("3x3, 1 to 32", (64, 1, 28, 28), 3, 1, 32),
    Case("3x3, 32 to 64", (64, 32, 14, 14), 3, 1, 64),
    Case("3x3, 64 to 64", (8, 64, 56, 56), 3, 1, 64),
    Case("3x3, 512 to 512", (8, 512, 7, 7), 3, 1, 512),
    Case("3x3, 256 to 256", (1, 256, 14, 14), 3, 1, 256),
    Case("3x3, 37 to 51", (8, 37, 30, 30), 3, 1, 51),
    Case("3x3 stride 2, 64 to 128", (8, 64, 56, 56), 3, 2, 128),
    Case("7x7 stride 2, 3 to 64", (8, 3, 224, 224), 7, 2, 64),
    Case("5x5, 32 to 32", (8, 32, 32, 32), 5, 1, 32),
    Case("1x1, 256 to 64", (8, 256, 28, 28), 1, 1, 64),
    Case("3x3, 32 groups of 4", (8, 128, 56, 56), 3, 1, 128, 32),
    Case("3x3, 32 groups of 16", (8, 512, 14, 14), 3, 1, 512, 32),
    Case("3x3 depthwise", (8, 96, 56, 56), 3, 1, 96, 96),
    Case("3x3x3, 1 to 16", (8, 1, 32, 32, 32), 3, 1, 16),
    Case("3x3x3, 16 to 32", (8, 16, 16, 16, 16), 3, 1, 32),
    Case("linear, 3072 to 128", (512, 3072), 1, 1, 128),
    Case("linear, 1024 to 1024", (64, 1024), 1, 1, 1024),
    Case("linear, 256 to 1024", (2048, 256), 1, 1, 1024),
    Case("linear, 4096 to 4096", (1, 4096), 1, 1, 4096),
    Case("linear, 4096 to 4096", (4096, 4096), 1, 1, 4096),
    Case("max pool 2x2", (64, 32, 28, 28), 2, 2),
    Case("max pool 3x3 stride 2", (8, 64, 112, 112), 3, 2),
    Case("max pool 2x2x2", (8, 16, 32, 32, 32), 2, 2),
]


def linear_passes(case: Case) -> list[Callable[[], object]]:
    x, weight, grad = torch.randn(case.input), torch.randn(case.weight), torch.randn(case.input[0], case.filters)
    return [lambda: x @ weight.T, lambda: grad @ weight, lambda: grad.T @ x]


def pytorch_passes(case: Case, is_last: bool) -> list[Callable[[], object]]:
    if len(case.input) == 2:
        return linear_passes(case)

    def noise(shape: Sequence[int]) -> Tensor:
        x = torch.randn(*shape)
        return x.to(memory_format=last_layout(x)) if is_last else x

    x, axes, aten = noise(case.input), len(case.input) - 2, torch.ops.aten
    stride, padding, ones = [case.stride] * axes, [case.padding] * axes, [1] * axes
    if not case.filters:
        window = ([case.kernel] * axes, stride, padding, ones, False)
        pool, unpool = (getattr(aten, f"max_pool{axes}d_with_indices{end}") for end in ("", "_backward"))
        y, indices = pool(x, *window)
        return [lambda: pool(x, *window), lambda: unpool(y, x, *window, indices)]
    weight, options = noise(case.weight), (stride, padding, ones, False, [0] * axes, case.groups)
    grad = noise(aten.convolution(x, weight, None, *options).shape)
    return [
        lambda: aten.convolution(x, weight, None, *options),
        lambda: aten.convolution_backward(grad, x, weight, None, *options, [True, False, False]),
        lambda: aten.convolution_backward(grad, x, weight, None, *options, [False, True, False]),
    ]


def kiln_times(program: Path, case: Case, seconds: float) -> list[float]:
    options = {"stride": case.stride, "padding": case.padding}
    request: dict[str, object] = {"input": case.input, "seconds": seconds}
    if case.filters:
        request |= {"weight": case.weight, "options": options | {"groups": case.groups}}
    else:
        request |= {"options": options | {"kernel_size": case.kernel}}
    done = subprocess.run([program], input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=True)
    return [float(time) for time in json.loads(done.stdout)]


def time_case(args: Namespace, case: Case) -> list[list[float]]:
    """For PyTorch and then each backend, the time of each pass."""
    seconds = args.seconds / 10
    layouts = [[median_ms(work, seconds) for work in pytorch_passes(case, is_last)] for is_last in (False, True)]
    let_threads_rest()
    best = [min(times) for times in zip(*layouts, strict=True)]
    return [best, *(kiln_times(args.bin / f"kernel_bench.{backend}", case, seconds) for backend in args.backend)]


def compare_kernels(args: Namespace) -> None:
    print("Forward, input gradient and weight gradient: PyTorch's milliseconds, and how many times as fast Kiln is.\n")
    print_heading("kernel", "input", "PyTorch", *args.backend)
    for case in CASES:
        rounds = torch.tensor([time_case(args, case) for _ in range(args.rounds)])
        times = rounds.median(dim=0).values
        columns = [times[0].tolist(), *(times[0] / times[1:]).tolist()]
        print_row(case.name, list(case.input), *(" / ".join(f"{value:.2f}" for value in column) for column in columns))
