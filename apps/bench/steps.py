"""One step of a whole model."""

import json
import subprocess
from argparse import Namespace
from collections.abc import Callable, Sequence
from statistics import median

import torch
from timing import last_layout, let_threads_rest, median_ms, print_heading, print_row
from torch.utils.flop_counter import FlopCounterMode
from twins import CLASSES, twin

SHAPES = {"mlp": (32, 1, 28, 28), "cnn": (64, 1, 28, 28), "cnn3d": (8, 1, 32, 32, 32), "resnet18": (8, 3, 224, 224)}
EAGER_SETTINGS = ["default", "channels-last"]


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


def bench_command(args: Namespace, name: str, shape: Sequence[int], mode: str, backend: str) -> list[str]:
    command = [str(args.bin / "kiln"), "bench", "--json", "--model", name, "--mode", mode, "--backend", backend]
    return [*command, "--device", args.device, "--shape", ",".join(map(str, shape)), "--seconds", str(args.seconds)]


def kiln_ms(command: Sequence[str]) -> float:
    return float(json.loads(subprocess.check_output(command))["step_ms"])


def compare_model(args: Namespace, name: str, mode: str, peak: float | None) -> None:
    shape = args.shape or SHAPES[name]
    settings = EAGER_SETTINGS + ["compiled"] * args.compile
    steps = {setting: pytorch_step(name, shape, mode, setting, args.device) for setting in settings}
    times: dict[str, list[float]] = {key: [] for key in settings + args.backend}
    for _ in range(args.rounds):
        for setting, step in steps.items():
            times[setting].append(median_ms(step, args.seconds))
        let_threads_rest()
        for backend in args.backend:
            times[backend].append(kiln_ms(bench_command(args, name, shape, mode, backend)))
    eager = min((times[setting] for setting in EAGER_SETTINGS), key=median)
    ratios = {key: median(theirs / ours for theirs, ours in zip(eager, times[key], strict=True)) for key in times}
    cells = [f"{median(times[key]):.3g} ({ratios[key]:.2f}x)" for key in times if key not in EAGER_SETTINGS]
    work = gigaflops(steps["default"])
    if peak:
        cells.append(" / ".join(f"{1e3 * work / median(times[backend]) / peak:.0%}" for backend in args.backend))
    print_row(name, list(shape), mode, work, median(eager), *cells)


def compare_steps(args: Namespace) -> None:
    print(f"Milliseconds a step, and the speed against the faster eager layout of PyTorch {torch.__version__}.\n")
    columns = ["torch.compile"] * args.compile + args.backend
    peak = float(subprocess.check_output([args.bin / "peak_bench"])) if args.device == "cpu" else None
    if peak:
        columns.append(f"of {peak:.0f} GFLOP/s")
    print_heading("model", "input", "mode", "GFLOP", "PyTorch", *columns)
    for mode in args.mode:
        for name in args.model:
            compare_model(args, name, mode, peak)
