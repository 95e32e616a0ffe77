#!/usr/bin/env bash
# Builds against the LibTorch inside the PyTorch that `python3` imports, runs the conformance suite on DEVICE, and
# times resnet18 beside that PyTorch. Further arguments go to CMake.
# Usage: apps/bench/against_pytorch.sh [DEVICE [CMAKE FLAGS...]]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$root/build/pytorch
device=${1:-cuda}
torch=$(python3 -c 'import torch; print(torch.utils.cmake_prefix_path)')/Torch

cmake -S "$root" -B "$build" -G Ninja -DTorch_DIR="$torch" -DCMAKE_BUILD_TYPE=Release -DKILN_WITH_CPU=OFF "${@:2}"
cmake --build "$build" --target kiln conformance.libtorch
KILN_TEST_DEVICE=$device "$build/bin/conformance.libtorch" --rng-seed 1
python3 -B "$root/apps/bench/compare.py" --bin "$build/bin" --backend libtorch --device "$device" --model resnet18
