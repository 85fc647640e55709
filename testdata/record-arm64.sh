#!/usr/bin/env bash
# Makes testdata/recordings/tour-arm64-* again, with Debian's arm64 compilers, kernels and perf under qemu.
# As in record.sh, everything happens in /srv/demo.
set -euo pipefail

testdata=$(cd "$(dirname "$0")" && pwd)
export OCAML_CALLGRAPH_TOOLS=/srv/demo/tools
"$testdata/../.ci/arm64/install"

for pair in bookworm:4.13 trixie:5.3; do
  suite=${pair%:*} name=tour-arm64-${pair#*:}
  rm -rf "/srv/demo/$name" "$testdata/recordings/$name"
  mkdir -p "/srv/demo/$name" "$testdata/recordings/$name"
  cd "/srv/demo/$name"
  cp "$testdata"/programs/tour[._]* .
  "$testdata/../.ci/arm64/ocamlopt" "$suite" -g -o tour tour.ml tour_stubs.c
  aarch64-linux-gnu-objcopy --compress-debug-sections tour
  cat >run <<'RUN'
perf record -q -z -e cpu-clock:u -F 299 --call-graph dwarf,4096 -- ./tour 50 >printed.txt
perf script --no-inline >script.txt 2>/dev/null
RUN
  "$testdata/../.ci/arm64/guest" "$suite" .
  install -m 644 perf.data printed.txt script.txt "$testdata/recordings/$name"
  cp tour "$testdata/recordings/$name"
done
