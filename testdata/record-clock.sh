#!/usr/bin/env bash
# Makes testdata/recordings/clock-5.3-fp again with the perf that NEW_PERF names. record.sh calls it.
set -euo pipefail

testdata=$(cd "$(dirname "$0")" && pwd)
prefix=$OCAML_CALLGRAPH_TOOLS/5.3-fp out=$testdata/recordings/clock-5.3-fp
rm -rf /srv/demo/clock "$out"
mkdir -p /srv/demo/clock "$out"
cd /srv/demo/clock
cp "$testdata/programs/clock.ml" .
env -i "PATH=$prefix/bin:/usr/bin:/bin" "OCAMLLIB=$prefix/lib/ocaml" "OCAML_PREFIX=$prefix" "CONDA_PREFIX=$prefix" \
  ocamlopt -g -I +unix unix.cmxa clock.ml -o clock
objcopy --strip-debug clock

perf=(env -i PATH=/usr/bin:/bin "${NEW_PERF:?}" --buildid-dir /srv/demo/cache)
# recording NAME PERF_FLAG...
recording() {
  "${perf[@]}" record -q -o "$1.data" "${@:2}" -- ./clock
  "${perf[@]}" script -i "$1.data" --no-inline >"$out/$1.txt"
  install -m 644 "$1.data" "$out"
}

recording defer -F 199 --call-graph fp,defer
recording leader -F 199 -g -e '{cpu-clock,page-faults}:S'
recording overlap -F 199 -e cpu-clock,cpu-clock:u
"${perf[@]}" script -i defer.data --no-inline --no-merge-callchains >"$out/unmerged.txt"
"${perf[@]}" record -q -e sched:sched_process_exec,sched:sched_process_exit -o - -- ./clock | xz >"$out/tracepoints.pipe.xz"
cp clock "$out"
