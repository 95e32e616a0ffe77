#!/usr/bin/env bash
# Unpacks the tarball $1 somewhere else, and uses it with the system's own tools. $2 is the cache that it must not need,
# and $3 a prefix with an older fmt.
set -euo pipefail
tarball=$1 cache=$2 other_fmt=$3/include/fmt here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
plain() { env -i HOME="$work" PATH=/usr/bin:/bin "$@"; }
refuse() { echo "$1" >&2 && exit 1; }

cd "$work"
tar xzf "$tarball"
mv kiln-* "moved here"
! grep -rlF "$cache" "moved here/lib/cmake" || refuse "these files name the cache"
plain cmake -S "$here" -B user -DBACKEND=cpu -Dkiln_ROOT="$work/moved here" >/dev/null
plain cmake --build user --parallel 2 --target user trainer >/dev/null
for program in "moved here/bin/kiln" user/trainer; do
  ! plain ldd "$program" | grep -F -e "$cache" -e "not found" || refuse "$program needs these"
  ! plain readelf -d "$program" "moved here"/lib/*.so* | grep -F "$cache" || refuse "these run paths lead to the cache"
done
plain user/user
plain user/trainer
# As when LibTorch's headers come first, which have a fmt of their own.
mkdir other && cp -r "$other_fmt" other
plain cmake user -DCMAKE_CXX_FLAGS="-I$work/other" >/dev/null
plain cmake --build user --target trainer >/dev/null
plain user/trainer
plain "moved here/bin/kiln" train --model cnn --steps 20 --out run >/dev/null
plain "moved here/bin/kiln" export --weights run/model.safetensors --out cnn.onnx
plain "moved here/bin/kiln" generate --weights "$here/../files/models/llama" --precision int8 --max-tokens 3 >/dev/null
echo "The tarball has $(du -m "$tarball" | cut -f1) MiB, and $(du -sm "moved here" | cut -f1) MiB unpacked."
echo "It serves $(plain c++ --version | head -n 1)."
