"""Builds Kiln against this PyTorch, tests it on a device, times it beside PyTorch, and writes report.md."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from trials import EXACT_STEPS, LARGE, MOST_SECONDS, SMALL, Bench, Trial

HERE = Path(__file__).resolve().parent
BUILD = HERE / "build"
CORES = len(os.sched_getaffinity(0))
# Two right programs differ by their rounding, so Kiln may be this many times as far from f64 as PyTorch is.
LEEWAY = 3
# In f32 that distance is mostly luck: whether an input of a ReLU is rounded across 0. Any below this passes.
NEGLIGIBLE_ERROR = 1e-3
MOST_LINES = 5


class Report:
    def __init__(self) -> None:
        self.path = HERE / "report.md"
        self.path.write_text("")
        self.has_failed = False

    def say(self, line: str = "") -> None:
        print(line, flush=True)
        with self.path.open("a") as file:
            print(line, file=file)

    def stage(self, name: str, commands: Sequence[Sequence[object]], **variables: str) -> bool:
        """Runs commands, with their output in NAME.log."""
        log, start = HERE / f"{name}.log", time.monotonic()
        with log.open("w") as file:
            for command in commands:
                words = [str(word) for word in command]
                print(shlex.join(words), file=file, flush=True)
                done = subprocess.run(words, stdout=file, stderr=file, env=os.environ | variables, check=False)
                if done.returncode != 0:
                    self.has_failed = True
                    self.say(f"- {name}: FAILED with {done.returncode}; {log.name} ends:")
                    for line in log.read_text(errors="replace").strip().splitlines()[-MOST_LINES:]:
                        self.say(f"  > {line[:200]}")
                    return False
        self.say(f"- {name}: passed in {time.monotonic() - start:.0f} s")
        return True

    def table(self, headings: str, cells_of: Callable[[str, str], str]) -> None:
        """A row for each model and precision. One that fails does not stop the others."""
        self.say(f"\n| model | precision | {headings} |\n|" + "---|" * (headings.count("|") + 3))
        for name in SMALL:
            for precision in ("f32", "bf16"):
                try:
                    cells = cells_of(name, precision)
                except (RuntimeError, subprocess.TimeoutExpired) as error:
                    cells = f"FAILED: {' '.join(str(error).split())[:300]}"
                self.has_failed |= "FAILED" in cells
                self.say(f"| {name} | {precision} | {cells} |")


def parity_cells(bench: Bench, name: str, precision: str) -> str:
    pytorch, kiln = Trial(bench, name, SMALL).errors(precision)
    has_passed = all(ours <= max(LEEWAY * theirs, NEGLIGIBLE_ERROR) for theirs, ours in zip(pytorch, kiln, strict=True))
    cells = [f"{errors.overall:.1e}, {errors.worst_parameter:.1e}" for errors in (pytorch, kiln)]
    return " | ".join([*cells, "passed" if has_passed else "FAILED"])


def speed_cells(bench: Bench, args: argparse.Namespace, name: str, precision: str) -> str:
    trial = Trial(bench, name, SMALL if args.small or bench.device == "cpu" else LARGE)
    pytorch, kiln = trial.times(precision, args.seconds, args.rounds)
    return f"{trial.shape} | {pytorch:.1f} | {kiln:.1f} | {pytorch / kiln:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or cpu")
    parser.add_argument("--small", action="store_true", help="time the small models, for a GPU with little memory")
    parser.add_argument("--seconds", type=float, default=1, help="for each side in each round")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 11):
        parser.error(f"this is PyTorch {torch.__version__}, but Kiln needs 2.11 or later")
    if args.device != "cpu" and not torch.cuda.is_available():
        parser.error(f"PyTorch {torch.__version__} finds no GPU; --device cpu runs without one")

    report, start = Report(), time.monotonic()
    device = "the CPU" if args.device == "cpu" else torch.cuda.get_device_name(args.device)
    report.say(f"# {HERE.name} on {device}\n\n- PyTorch {torch.__version__}, {CORES} cores")
    pytorch = f"-DKILN_PYTORCH_DIR={Path(torch.__file__).parent}"
    configure = ["cmake", "-S", HERE, "-B", BUILD, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release", pytorch]
    if not report.stage("build", [configure, ["cmake", "--build", BUILD, "--parallel", CORES]]):
        sys.exit(1)
    # As in PyTorch, f32 convs may use TF32, which is too coarse for the suite.
    suite = ["timeout", MOST_SECONDS, BUILD / "conformance.libtorch", "--rng-seed", 1]
    report.stage("conformance", [suite], KILN_TEST_DEVICE=args.device, NVIDIA_TF32_OVERRIDE="0")

    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        bench = Bench(BUILD / "training_steps", Path(folder), args.device)
        report.say(
            f"\nThe error of all weights, and of the worst parameter, as a share of {EXACT_STEPS} steps of SGD in f64:"
        )
        report.table("PyTorch | Kiln | parity", partial(parity_cells, bench))
        report.say("\nMilliseconds for a training step with Adam. In bf16, Kiln's LSTM layers stay in f32:")
        report.table("batch | PyTorch | Kiln | Kiln's speed", partial(speed_cells, bench, args))
        for warning in sorted(bench.warnings)[:MOST_LINES]:
            report.say(f"\nKiln warned: {warning}")
    report.say(f"\n{'Something FAILED' if report.has_failed else 'All passed'}, in {time.monotonic() - start:.0f} s.")
    sys.exit(int(report.has_failed))


if __name__ == "__main__":
    main()
