"""Whole epochs of `kiln train` on the embedded sample, loading included."""

import json
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import median

from steps import bench_command, kiln_ms
from timing import print_heading, print_row

BATCH = 64


def last_epoch(command: Sequence[str]) -> dict[str, float]:
    """The epoch before it warms up."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "--epochs", "2", "--out", folder], stdout=subprocess.DEVNULL, check=True)
        epoch: dict[str, float] = json.loads((Path(folder) / "metrics.jsonl").read_text().splitlines()[-1])
    return epoch


def rates_and_ratios(rounds: Sequence[tuple[float, float]]) -> list[object]:
    ratios = [second / first for first, second in rounds]
    rates = [round(median(side)) for side in zip(*rounds, strict=True)]
    return [*rates, f"{rates[1] / rates[0]:.2f}x", f"{min(ratios):.2f} to {max(ratios):.2f}"]


def compare_epochs(args: Namespace) -> None:
    print_heading("model", "backend", "images/s, `kiln bench`", "images/s, an epoch", "ratio", "range")
    for name in (name for name in args.model if name in ("mlp", "cnn", "resnet18")):
        for backend in args.backend:
            bench = bench_command(args, ["--model", name, "--shape", f"{BATCH},1,28,28"], "train", backend)
            train = [str(args.bin / "kiln"), "train", "--model", name, "--backend", backend]
            rounds = [
                (1e3 * BATCH / kiln_ms(bench), last_epoch(train)["samples_per_second"]) for _ in range(args.rounds)
            ]
            print_row(name, backend, *rates_and_ratios(rounds))


def compare_ranks(args: Namespace) -> None:
    launcher = ["mpirun", "--allow-run-as-root", "-n", str(args.threads)]
    print_heading("model", "backend", "rate, 1 rank", f"rate, {args.threads} ranks", "ratio", "range", "communicating")
    models = {"cnn": ["cnn"], "cnn, local batch norm": ["cnn", "--local-batch-norm"], "gpt": ["gpt", "--steps", "24"]}
    for (model, flags), backend in product(models.items(), args.backend):
        train = [str(args.bin / "kiln"), "train", "--model", *flags, "--backend", backend, "--threads", "1"]
        pairs = [(last_epoch(train), last_epoch([*launcher, *train])) for _ in range(args.rounds)]
        rounds = [(one["samples_per_second"], many["samples_per_second"]) for one, many in pairs]
        share = median(many["communication_seconds"] / many["seconds"] for _, many in pairs)
        print_row(model, backend, *rates_and_ratios(rounds), f"{share:.0%}")
