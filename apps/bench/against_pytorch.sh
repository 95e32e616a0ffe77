#!/usr/bin/env bash
# Builds against the LibTorch inside the PyTorch that `python3` imports, runs the conformance suite on DEVICE, and
# times resnet18 beside that PyTorch. Further arguments go to CMake.
# Usage: ./run exec apps/bench/against_pytorch.sh [DEVICE [CMAKE FLAGS...]]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$root/build/pytorch
device=${1:-cuda}
torch=$(python3 -c 'import torch; print(torch.__path__[0])')

cmake -S "$root" -B "$build" -G Ninja -DKILN_PYTORCH_DIR="$torch" -DCMAKE_BUILD_TYPE=Release -DKILN_WITH_CPU=OFF "${@:2}"
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target kiln peak_bench conformance.libtorch
for program in kiln conformance.libtorch; do
  loaded=$(ldd "$build/bin/$program" | awk '$1 == "libtorch_cpu.so" { print $3 }')
  if [[ ! $loaded -ef $torch/lib/libtorch_cpu.so ]]; then
    echo "$program loads $loaded, not the LibTorch in $torch" >&2
    exit 1
  fi
done
# As in PyTorch, f32 convs may use TF32, which is too coarse for the suite.
NVIDIA_TF32_OVERRIDE=0 KILN_TEST_DEVICE=$device "$build/bin/conformance.libtorch" --rng-seed 1
python3 -B "$root/apps/bench/compare.py" --bin "$build/bin" --backend libtorch --device "$device" --model resnet18
