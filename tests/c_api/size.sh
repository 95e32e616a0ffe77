#!/usr/bin/env bash
# Fails if the program $2 has over 10 MiB once $1 has stripped it.
set -euo pipefail
"$1" -o stripped "$2"
size=$(($(stat --format %s stripped) >> 10))
echo "The program has $size KiB."
((size <= 10 << 10))
