"""Times Kiln and PyTorch side by side, in alternating rounds, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import torch
from kernels import compare_kernels
from ranks import compare_ranks
from timing import last_layout, let_threads_rest, median_ms, print_heading, print_row
from torch.utils.flop_counter import FlopCounterMode
from twins import CLASSES, twin

SHAPES = {"mlp": (32, 1, 28, 28), "cnn": (64, 1, 28, 28), "cnn3d": (8, 1, 32, 32, 32), "resnet18": (8, 3, 224, 224)}


def pytorch_step(name: str, shape: Sequence[int], mode: str, setting: str, device: str) -> Callable[[], object]:
    """Like Kiln's, a training step takes its batch from the host and reads the loss."""
    model, x, labels = twin(name, shape[1:]).to(device), torch.randn(*shape), torch.randint(CLASSES, (shape[0],))
    if setting != "default":
        model, x = model.to(memory_format=last_layout(x)), x.to(memory_format=last_layout(x))
    forward = torch.compile(model) if setting == "compiled" else model
    if mode == "infer":
        model.eval()
        x = x.to(device)
        infer: Callable[[], object] = torch.inference_mode()(lambda: forward(x).cpu())
        return infer
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> object:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward(x.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def gigaflops(step: Callable[[], object]) -> float:
    with FlopCounterMode(display=False) as counter:
        step()
    return float(counter.get_total_flops()) / 1e9


def compare_model(name: str, mode: str, args: argparse.Namespace) -> None:
    shape = args.shape or SHAPES[name]
    settings = ["default", "channels-last"] + ["compiled"] * args.compile
    steps = {setting: pytorch_step(name, shape, mode, setting, args.device) for setting in settings}
    command = [args.bin / "kiln", "bench", "--json", "--model", name, "--mode", mode, "--device", args.device]
    command += ["--shape", ",".join(map(str, shape)), "--seconds", str(args.seconds), "--threads", str(args.threads)]
    times: dict[str, list[float]] = {key: [] for key in settings + args.backend}
    for _ in range(args.rounds):
        for setting, step in steps.items():
            times[setting].append(median_ms(step, args.seconds))
        let_threads_rest()
        for backend in args.backend:
            times[backend].append(json.loads(subprocess.check_output([*command, "--backend", backend]))["step_ms"])
    eager = min(times["default"], times["channels-last"], key=median)
    ratios = {key: median(theirs / ours for theirs, ours in zip(eager, times[key], strict=True)) for key in times}
    cells = [f"{median(times[key]):.3g} ({ratios[key]:.2f}x)" for key in settings[2:] + args.backend]
    print_row(name, list(shape), mode, gigaflops(steps["default"]), median(eager), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder with Kiln's programs")
    parser.add_argument("--model", nargs="+", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--shape", type=lambda text: [int(size) for size in text.split(",")], help="N,C,H,W")
    parser.add_argument("--mode", nargs="+", default=["train", "infer"], choices=["train", "infer"])
    parser.add_argument("--backend", nargs="+", default=["libtorch", "cpu"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each contestant and round")
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    parser.add_argument("--kernels", action="store_true", help="time single convs and pools instead of models")
    parser.add_argument("--ranks", action="store_true", help="time one-thread MPI ranks against a single one instead")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    if args.ranks:
        compare_ranks(args.bin / "kiln", args.backend, args.threads, args.rounds)
        return
    if args.kernels:
        compare_kernels(args.bin, args.backend, args.seconds / 4)
        return
    print(f"Milliseconds a step, and the speed against the faster eager layout of PyTorch {torch.__version__}.\n")
    print_heading("model", "input", "mode", "GFLOP", "PyTorch", *["torch.compile"] * args.compile, *args.backend)
    for mode in args.mode:
        for name in args.model:
            compare_model(name, mode, args)


if __name__ == "__main__":
    main()
