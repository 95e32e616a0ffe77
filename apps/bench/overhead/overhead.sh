#!/usr/bin/env bash
# Compares what a small program pays with kiln::Cpu and with LibTorch. Run it from the root with `./run exec`.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
./run install "$work/prefix" >/dev/null
cmake -S "$(dirname "$0")" -B "$work/build" -G Ninja -Dkiln_ROOT="$work/prefix" -DCMAKE_CXX_FLAGS=-O2 \
  -DCMAKE_CXX_COMPILER_LAUNCHER= >/dev/null 2>&1

milliseconds() {
  local start=$EPOCHREALTIME
  "$@" >/dev/null
  echo $(((${EPOCHREALTIME/./} - ${start/./}) / 1000))
}

for name in with_kiln with_torch; do
  program=$work/build/$name
  echo "$name: built in $(milliseconds cmake --build "$work/build" --target $name) ms"
  echo "  its trainer alone in $(milliseconds cmake --build "$work/build" --target ${name}_trainer) ms"
  echo "  starts in $(for _ in {1..11}; do milliseconds "$program"; done | sort -n | sed -n 6p) ms"
  echo "  a tracked op takes $(for _ in {1..3}; do "$program" run; done | sort -n | sed -n 2p) ns"
  echo "  ships, without the C library, in KiB:"
  ldd "$program" | awk '$3 ~ /^\// && $3 !~ /^\/(usr\/)?lib/ {print $3}' | xargs du -Lkc "$program" | sort -rn |
    awk 'NR <= 8 {sub(/.*\//, "", $2); print "    " $1, $2}'
done
