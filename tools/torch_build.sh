#!/usr/bin/env bash
# Prints the build of torch that this machine's NVIDIA driver and cards need, or nothing if no driver is visible.
#   cu132   CUDA 13.2: driver 580 or later, and cards from compute capability 7.5 (Turing) up
#   cu126   CUDA 12.6: driver 525 or later, and cards from 5.0 (Maxwell) to 9.0 (Hopper); it ends with torch 2.14
set -euo pipefail
cards=$(nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2> /dev/null) || exit 0

echo "$cards" | awk -F ', *' '
    NF < 2 { next }
    { found = 1; driver = int($1) }
    driver < 580 || $2 < 7.5 { not_cu132 = 1 }
    driver < 525 || $2 < 5 || $2 >= 10 { not_cu126 = 1 }
    END {
        if (!found) exit
        if (!not_cu132) print "cu132"
        else if (!not_cu126) print "cu126"
        else print "torch_build.sh: warning: no build of torch suits these GPUs under driver " driver > "/dev/stderr"
    }'
