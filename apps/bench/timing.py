"""What the comparisons share."""

import time
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor


def median_ms(work: Callable[[], object], seconds: float) -> float:
    work()
    work()
    times: list[float] = []
    total = 0.0
    while total < seconds or len(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return median(times) * 1e3


def mean_ms(work: Callable[[], object], count: int) -> float:
    work()
    start = time.perf_counter()
    for _ in range(count):
        work()
    return (time.perf_counter() - start) / count * 1e3


def let_threads_rest() -> None:
    """OpenMP's threads spin for a while after their last job, which would slow the next contestant."""
    time.sleep(0.3)


def last_layout(x: Tensor) -> torch.memory_format:
    return torch.channels_last_3d if x.dim() == 5 else torch.channels_last


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|" + "---|" * len(cells))
