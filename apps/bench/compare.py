"""Times Kiln and its rivals side by side, in alternating rounds, and prints a Markdown table."""

import argparse
import os
from pathlib import Path

import torch
from epochs import compare_epochs, compare_ranks
from generation import compare_generation
from jobs import compare_jobs
from memory import compare_memory
from programs import compare_programs
from science import compare_science
from single_ops import compare_kernels
from steps import compare_steps
from twins import SHAPES

REPORTS = {
    "steps": compare_steps,
    "jobs": compare_jobs,
    "programs": compare_programs,
    "science": compare_science,
    "kernels": compare_kernels,
    "generation": compare_generation,
    "memory": compare_memory,
    "epochs": compare_epochs,
    "ranks": compare_ranks,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("report", nargs="?", default="steps", choices=list(REPORTS))
    parser.add_argument("--bin", type=Path, required=True, help="the folder with Kiln's programs")
    parser.add_argument("--model", nargs="+", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--shape", type=lambda text: [int(size) for size in text.split(",")], help="N,C,H,W or N,T")
    parser.add_argument("--mode", nargs="+", default=["train", "infer"], choices=["train", "infer"])
    parser.add_argument("--backend", nargs="+", default=["libtorch", "cpu"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="f32", choices=["f32", "bf16"], help="bf16 is against autocast")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="or MPI ranks")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each contestant and round")
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    REPORTS[args.report](args)


if __name__ == "__main__":
    main()
