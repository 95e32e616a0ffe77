"""Trains cnn with one thread in each of several MPI ranks, and in one process."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from timing import print_heading, print_row


def last_epoch(launcher: Sequence[str], program: Path, backend: str) -> dict[str, float]:
    """The first epoch warms up."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--backend", backend, "--threads", "1", "--epochs", "2", "--out", folder]
        subprocess.run([*launcher, program, "train", *flags], stdout=subprocess.DEVNULL, check=True)
        epoch: dict[str, float] = json.loads((Path(folder) / "metrics.jsonl").read_text().splitlines()[-1])
    return epoch


def compare_ranks(program: Path, backends: Sequence[str], ranks: int, rounds: int) -> None:
    launcher = ["mpirun", "--allow-run-as-root", "-n", str(ranks)]
    print_heading("backend", "images/s, 1 rank", f"images/s, {ranks} ranks", "ratio", "range", "communicating")
    for backend in backends:
        pairs = [(last_epoch([], program, backend), last_epoch(launcher, program, backend)) for _ in range(rounds)]
        rates = [round(median(epoch["samples_per_second"] for epoch in side)) for side in zip(*pairs, strict=True)]
        ratios = [one["seconds"] / many["seconds"] for one, many in pairs]
        share = median(many["communication_seconds"] / many["seconds"] for _, many in pairs)
        print_row(backend, *rates, f"{median(ratios):.2f}x", f"{min(ratios):.2f} to {max(ratios):.2f}", f"{share:.0%}")
