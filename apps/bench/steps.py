"""One step of a whole model."""

import json
import math
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import torch
from timing import last_layout, let_threads_rest, median_ms, print_heading, print_row
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from twins import DEMOS, SHAPES, TOKENS, TRANSFORMERS, twin

ENGINES = ["ONNX Runtime", "OpenVINO"]
FROM_ONNX = "cpu, ONNX file"
Times = dict[str, list[float]]


def eager_settings(shape: Sequence[int]) -> list[str]:
    return ["default", "channels-last"] if len(shape) > 2 else ["default"]


def random_batch(shape: Sequence[int]) -> Tensor:
    return torch.randn(*shape) if len(shape) > 2 else torch.randint(1, TOKENS, tuple(shape))


def pytorch_step(
    name: str, shape: Sequence[int], mode: str, setting: str, device: str, precision: str = "f32"
) -> Callable[[], object]:
    """Like Kiln's, a training step takes its batch from the host and reads the loss."""
    model, x = twin(name, shape[1:]).to(device), random_batch(shape)
    if setting != "default" and x.dim() > 2:
        model, x = model.to(memory_format=last_layout(x)), x.to(memory_format=last_layout(x))
    forward = torch.compile(model) if setting == "torch.compile" else model
    if precision == "bf16":
        forward = torch.autocast(x.to(device).device.type, torch.bfloat16)(forward)
    if mode == "infer":
        model.eval()
        x = x.to(device)
        infer: Callable[[], object] = torch.inference_mode()(lambda: forward(x).cpu())
        return infer
    with torch.no_grad():
        labels = torch.randint(2, model(x.to(device)).shape[:-1]).flatten()
    optimizer = torch.optim.Adam(model.train().parameters(), fused=True)

    def step() -> object:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward(x.to(device)).flatten(0, -2).float(), labels.to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def conv_backward_flops(
    grad: Sequence[int], _: object, weight: Sequence[int], *rest: Sequence[bool], **__: object
) -> int:
    """PyTorch's own formula ignores groups. The last argument says which gradients are wanted."""
    return 2 * math.prod(grad) * math.prod(weight[1:]) * sum(rest[-1][:2])


def gigaflops(step: Callable[[], object]) -> float:
    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.aten.convolution_backward: conv_backward_flops})
    # The counter does not see into the fused kernels of attention and LSTMs.
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None), counter:
        step()
    return float(counter.get_total_flops()) / 1e9


def model_flags(name: str, shape: Sequence[int], folder: Path) -> list[str]:
    """What names the model and its input to `kiln bench`. A transformer is saved in `folder`."""
    if name in TRANSFORMERS:
        twin(name, shape[1:]).model.save_pretrained(folder / name)
    source = ["--weights", str(folder / name)] if name in TRANSFORMERS else ["--model", name]
    return [*source, "--shape", ",".join(map(str, shape))]


def bench_command(args: Namespace, flags: Sequence[str], mode: str, backend: str) -> list[str]:
    command = [str(args.bin / "kiln"), "bench", "--json", *flags, "--mode", mode, "--backend", backend]
    return [*command, "--device", args.device, "--precision", args.precision, "--seconds", str(args.seconds)]


def kiln_ms(command: Sequence[str]) -> float:
    return float(json.loads(subprocess.check_output(command))["step_ms"])


def meets_engines(args: Namespace, mode: str) -> bool:
    return mode == "infer" and "cpu" in args.backend and args.precision == "f32"


def race(args: Namespace, name: str, shape: Sequence[int], mode: str, folder: Path) -> Times:
    """Each contestant's time in each round."""
    settings = eager_settings(shape) + ["torch.compile"] * args.compile
    steps = {setting: pytorch_step(name, shape, mode, setting, args.device, args.precision) for setting in settings}
    flags = model_flags(name, shape, folder)
    commands = {backend: bench_command(args, flags, mode, backend) for backend in args.backend}
    if meets_engines(args, mode):
        from engines import engine_steps, export  # only here, so that the rest needs nothing but PyTorch

        x = random_batch(shape)
        model_path, input_path = export(twin(name, shape[1:]), x, folder)
        steps |= engine_steps(model_path, x, args.threads)
        commands[FROM_ONNX] = bench_command(
            args, ["--weights", str(model_path), "--inputs", str(input_path)], mode, "cpu"
        )
    timers = {key: partial(median_ms, step, args.seconds) for key, step in steps.items()}
    timers |= {key: partial(kiln_ms, command) for key, command in commands.items()}
    times: Times = {key: [] for key in timers}
    for _ in range(args.rounds):
        for key, timer in timers.items():
            times[key].append(timer())
            if key in steps:
                let_threads_rest()
    times["PyTorch"] = min((times.pop(setting) for setting in eager_settings(shape)), key=median)
    return times


def speedup(times: Times, key: str) -> float:
    """The Cpu backend's inference is compared with the faster engine, and all else with PyTorch."""
    rivals = ENGINES if key.startswith("cpu") and FROM_ONNX in times else ["PyTorch"]
    return min(median(times[rival]) for rival in rivals) / median(times[key])


def compare_mode(args: Namespace, mode: str, peak: float | None) -> None:
    rivals = ["PyTorch"] + ENGINES * meets_engines(args, mode)
    compared = ["torch.compile"] * args.compile + args.backend + [FROM_ONNX] * meets_engines(args, mode)
    print_heading(mode, "input", "GFLOP", *rivals, *compared, *([f"of {peak:.0f} GFLOP/s"] if peak else []))
    speedups: Times = {key: [] for key in compared}
    for name in args.model:
        shape = args.shape or (SHAPES[name] if mode == "train" or name in DEMOS else (1, *SHAPES[name][1:]))
        with tempfile.TemporaryDirectory() as folder:
            times = race(args, name, shape, mode, Path(folder))
        cells = [f"{median(times[key]):.3g} ({speedup(times, key):.2f}x)" for key in compared]
        work = gigaflops(pytorch_step(name, shape, mode, "default", args.device))
        if peak:
            cells.append(" / ".join(f"{1e3 * work / median(times[backend]) / peak:.0%}" for backend in args.backend))
        print_row(name, list(shape), work, *(median(times[rival]) for rival in rivals), *cells)
        for key in compared * (name not in DEMOS):
            speedups[key].append(speedup(times, key))
    means = [f"{key} {geometric_mean(values):.2f}x" for key, values in speedups.items() if values]
    print(f"\nThe geometric means without the demos: {', '.join(means)}.\n" if means else "")


def compare_steps(args: Namespace) -> None:
    print(f"Milliseconds a step, and the speed against PyTorch {torch.__version__} or the faster engine.\n")
    peak = float(subprocess.check_output([args.bin / "peak_bench"])) if args.device == "cpu" else None
    for mode in args.mode:
        compare_mode(args, mode, peak)
