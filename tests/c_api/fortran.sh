#!/usr/bin/env bash
# Builds the test and the manual's example against the Kiln in the prefix $1, and runs them. $2 has the test's models.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
export PKG_CONFIG_PATH=$1/lib/pkgconfig
"${FC:-gfortran}" -std=f2018 -O2 -Wall -Werror -c "$(pkg-config --variable fortran_module kiln)"
for source in "$here/calls.f90" example.f90; do
  "${FC:-gfortran}" -std=f2018 -O2 -Wall -Werror "$source" kiln.o $(pkg-config --libs kiln) -o fortran_program
  ./fortran_program "$2"
done
