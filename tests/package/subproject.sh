#!/usr/bin/env bash
# Takes the last commit into a project by FetchContent, with the system's own compiler and CMake and no build type, and
# links a static predictor. The headers in the prefix $1 stand in for the repositories that Kiln fetches.
set -euo pipefail
headers=$1/include here=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$here/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
plain() { env -i HOME="$work" PATH=/usr/bin:/bin "$@"; }
refuse() { echo "$1" >&2 && exit 1; }

cd "$work"
plain git config --global url."$work/mirror/".insteadOf https://github.com/
plain git config --global safe.directory '*'
mirror() { # REPOSITORY FOLDER HEADERS
  local repository=mirror/$1.git
  mkdir -p "$repository/$2" && cp -r "$headers/$3" "$repository/$2"
  plain git -C "$repository" init --quiet --initial-branch main
  plain git -C "$repository" add .
  plain git -C "$repository" -c user.name=test -c user.email= commit --quiet --message headers
  plain git -C "$repository" tag "$(grep -oP "$1 \K\S+" "$root/third_party/cmake/headers.cmake")"
}
mirror fmtlib/fmt include fmt
mirror nlohmann/json include nlohmann
mirror boostorg/pfr include/boost boost/pfr
mirror boostorg/crc include/boost boost/crc.hpp
mirror eigen-mirror/eigen . eigen3/.
mirror google/highway . hwy

configure() {
  plain cmake -S "$here" -DBACKEND=cpu -DKILN_REPOSITORY="$root" -DKILN_TAG="$(git -C "$root" rev-parse HEAD)" "$@"
}
! configure -B user -DKILN_FETCH=OFF -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON -DKILN_STATIC=ON >refusal.txt 2>&1 &&
  tr -s ' \n' ' ' <refusal.txt | grep -q 'Highway 1.3' || refuse "what is missing is not named"
configure -B user -DKILN_FETCH=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
! grep '"command".*/trainer.cpp' user/compile_commands.json | grep -E ' -(O|W|f|m|D)' || refuse "flags reach the parent"
grep '"command".*/kiln_cpu.dir/Unity' user/compile_commands.json | grep -q -- ' -O2' || refuse "it is not optimised"
plain ctest --test-dir user --show-only | grep -q 'Total Tests: 0' || refuse "tests reach the parent"

plain cmake --build user --parallel "$(nproc)" --target trainer predictor >/dev/null
plain user/trainer
plain strip user/predictor
plain user/predictor resnet18.safetensors
! plain ldd user/predictor | grep -vE 'linux-vdso|ld-linux|lib(c|m|gcc_s|stdc\+\+|gomp)\.so' || refuse "it needs these"
size=$(($(stat --format %s user/predictor) >> 10))
((size <= 10 << 10)) || refuse "the predictor has $size KiB"
echo "The predictor is one file of $size KiB, by $(plain c++ --version | head -n 1)."
