"""A program from torch.export beside Kiln's own model of the same layers."""

import tempfile
import warnings
from argparse import Namespace
from pathlib import Path
from statistics import geometric_mean, median

import torch
from safetensors.torch import save_file
from steps import bench_command, kiln_ms, model_flags, random_batch
from timing import print_heading, print_row
from twins import DEMOS, SHAPES, TRANSFORMERS, twin


def program_flags(name: str, shape: tuple[int, ...], mode: str, folder: Path) -> list[str]:
    """Exports the model to `folder`, and returns what names it and its input to `kiln bench`."""
    model, x = twin(name, shape[1:]).train(mode == "train"), random_batch(shape)
    if name in TRANSFORMERS:
        model.model.config.use_cache = False
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(model, (x,))
    torch.export.save(program, folder / "model.pt2")
    save_file({program.graph_signature.user_inputs[0]: x}, folder / "input.safetensors")
    return ["--weights", str(folder / "model.pt2"), "--inputs", str(folder / "input.safetensors")]


def race(args: Namespace, name: str, mode: str) -> dict[str, tuple[float, float]]:
    """For each backend, the median times of Kiln's model and of the program."""
    shape = tuple(args.shape or (SHAPES[name] if mode == "train" else (1, *SHAPES[name][1:])))
    medians = {}
    with tempfile.TemporaryDirectory() as folder:
        both = model_flags(name, shape, Path(folder)), program_flags(name, shape, mode, Path(folder))
        for backend in args.backend:
            rounds = [
                [kiln_ms(bench_command(args, flags, mode, backend)) for flags in both] for _ in range(args.rounds)
            ]
            medians[backend] = median(own for own, _ in rounds), median(loaded for _, loaded in rounds)
    return medians


def compare_programs(args: Namespace) -> None:
    print("Milliseconds a step, and the program's share of the speed of Kiln's own model.\n")
    for mode in args.mode:
        print_heading(mode, *(f"{backend}, {kind}" for backend in args.backend for kind in ("own", "program")))
        shares: dict[str, list[float]] = {backend: [] for backend in args.backend}
        for name in (name for name in args.model if name not in DEMOS):
            cells: list[object] = []
            for backend, (own, loaded) in race(args, name, mode).items():
                shares[backend].append(own / loaded)
                cells += [own, f"{loaded:.3g} ({own / loaded:.2f})"]
            print_row(name, *cells)
        means = ", ".join(f"{backend} {geometric_mean(values):.2f}" for backend, values in shares.items())
        print(f"\nThe geometric means: {means}.\n")
