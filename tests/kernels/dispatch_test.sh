#!/bin/bash
# On an emulated CPU, the kernels that it can run are chosen and work, and wider ones are refused.
set -euo pipefail
suite=$1

check() {
  local cpu=$1 chosen=$2 refused=$3 output
  output=$(qemu-x86_64 -cpu "$cpu" "$suite" '[brief]' 2>&1) &&
    [[ $output == *"auto is $chosen"*"isa is $refused, which this CPU lacks"* ]] && return
  echo "As $cpu, expected $chosen to work and $refused to be refused:"$'\n'"$output"
  exit 1
}

check Haswell avx2 avx512
check Haswell,-f16c scalar avx2
check Nehalem scalar avx2
