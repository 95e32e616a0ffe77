#!/usr/bin/env bash
# What `./run bench latency` runs. Its argument is the folder that ONNX Runtime is installed in.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$here/../../../run" install "$work/prefix" >/dev/null
cmake -S "$here" -B "$work/build" -G Ninja -Dkiln_ROOT="$work/prefix" -DONNXRUNTIME_PREFIX="$1" \
  -DCMAKE_BUILD_TYPE=Release >/dev/null 2>&1
cmake --build "$work/build" >&2
cd "$work" && OMP_NUM_THREADS=1 build/latency
