"""The peak resident memory of a process that trains. As a script, it is PyTorch's such process."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from steps import bench_command, eager_settings, model_flags, pytorch_step
from timing import print_heading, print_row
from twins import SHAPES

STEPS = 5  # the fewest that `kiln bench` takes
# A child's peak starts at its parent's, so the parent must be small.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"""


def peak_mebibytes(command: Sequence[str]) -> int:
    return int(subprocess.check_output([sys.executable, "-c", MEASURE, *command]))


def compare_memory(args: Namespace) -> None:
    print("Peak resident MiB in training, and their share of PyTorch's in its leaner layout.\n")
    print_heading("model", "input", "PyTorch", *args.backend)
    for name in args.model:
        shape = args.shape or SHAPES[name]
        script = [sys.executable, "-B", __file__, name]
        theirs = min(peak_mebibytes([*script, setting, *map(str, shape)]) for setting in eager_settings(shape))
        with tempfile.TemporaryDirectory() as folder:
            flags = model_flags(name, shape, Path(folder))
            ours = [peak_mebibytes(bench_command(args, flags, "train", backend)) for backend in args.backend]
        print_row(name, list(shape), theirs, *(f"{own} ({own / theirs:.2f})" for own in ours))


if __name__ == "__main__":
    step = pytorch_step(sys.argv[1], [int(size) for size in sys.argv[3:]], "train", sys.argv[2], "cpu")
    for _ in range(STEPS):
        step()
