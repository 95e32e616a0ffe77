#!/usr/bin/env bash
# Writes build/kiln-VERSION-bundle.tar.xz, with the headers of the conda environment $1. Catch2's source comes from the
# folder $2, or else from Debian.
set -euo pipefail
environment=$1
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../../..
name=kiln-$(sed -n 's/^project(kiln VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")-bundle
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
bundle=$work/$name
mkdir -p "$bundle"/{kiln,third_party/{catch2,include/boost,licences}} "$root/build"

cp "$here"/{CMakeLists.txt,README.md,*.cpp,*.py} "$here"/../{timing,twins}.py "$bundle"
(cd "$root" && cp --recursive --parents CMakeLists.txt LICENSE core/{CMakeLists.txt,include,src,addons/models} autodiff \
  backends/{autocast,libtorch} tests/conformance third_party/cmake "$bundle/kiln")

cp -r "$environment"/include/{fmt,nlohmann} "$bundle/third_party/include"
cp -r "$environment"/include/boost/{pfr,pfr.hpp,crc.hpp} "$bundle/third_party/include/boost"
cp -r "$environment/include/eigen3/"* "$bundle/third_party"
for package in fmt nlohmann_json eigen libboost-headers; do
  unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$environment/conda-meta/$package"-[0-9]*.json)
  cp -r "$unpacked/info/licenses" "$bundle/third_party/licences/$package"
done

catch2=${2:-$work/catch2}
if [[ -z ${2:-} ]]; then "$root/third_party/debian_source.sh" catch2 "$catch2"; fi
cp -r "$catch2"/{CMakeLists.txt,CMake,LICENSE.txt,src} "$bundle/third_party/catch2"

tar --create --xz --owner 0 --group 0 --file "$root/build/$name.tar.xz" --directory "$work" "$name"
realpath "$root/build/$name.tar.xz"
