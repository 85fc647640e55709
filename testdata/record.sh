#!/usr/bin/env bash
# Makes testdata/recordings again. Binaries and recordings hold the paths that they were made
# under, so everything happens in /srv/demo, with an empty environment.
set -euo pipefail

testdata=$(cd "$(dirname "$0")" && pwd)
export OCAML_CALLGRAPH_TOOLS=/srv/demo/tools
"$testdata/../.ci/install-tools"

# fixture NAME COMPILER PROGRAM ARGUMENT PERF_FLAG...
fixture() {
  local name=$1 compiler=$2 program=$3 argument=$4
  local prefix=$OCAML_CALLGRAPH_TOOLS/$compiler out=$testdata/recordings/$name
  rm -rf "/srv/demo/$name" "$out"
  mkdir -p "/srv/demo/$name" "$out"
  cd "/srv/demo/$name"
  cp "$testdata/programs/$program"[._]* .
  [[ $compiler == 4.06 ]] && cp "$testdata/programs/old_glibc.c" .
  local environment=(env -i "PATH=$prefix/bin:/usr/bin:/bin")
  [[ $compiler == 5.5 ]] && cp "$testdata/programs/new_glibc.c" .
  [[ $compiler == system || $compiler == 5.5 ]] ||
    environment+=("OCAMLLIB=$prefix/lib/ocaml" "OCAML_PREFIX=$prefix" "CONDA_PREFIX=$prefix")
  "${environment[@]}" ocamlopt -g -o "$program" $(ls -- *.ml *.c 2>/dev/null)
  objcopy --compress-debug-sections "$program"

  local perf=(env -i PATH=/usr/bin:/bin perf --buildid-dir /srv/demo/cache)
  "${perf[@]}" record -q -e cpu-clock:u "${@:5}" -- "./$program" "$argument" >printed.txt
  "${perf[@]}" script >script.txt
  cp "$program" perf.data "$out"
  chmod 644 "$out/perf.data"
  [[ $program == tour ]] && cp printed.txt script.txt "$out"
  true
}

fixture demo system demo 1 -F 499 -D 20 -z --call-graph dwarf
fixture tour-4.06 4.06 tour 100 -F 499 -z --call-graph dwarf
fixture tour-4.14 4.14 tour 100 -F 499 --call-graph dwarf,2048
fixture tour-5.3 5.3 tour 100 -F 499 -z --call-graph dwarf
fixture tour-5.3-fp 5.3-fp tour 100 -F 499 -g

# These two come from Debian's unstable suites, which move: OCAML_5_5 names an ocamlopt 5.5, and NEW_PERF a
# perf of 7.2 or later. The kernel must have deferred call chains and tracefs.
mkdir -p "$OCAML_CALLGRAPH_TOOLS/5.5/bin"
ln -sf "${OCAML_5_5:?}" "$OCAML_CALLGRAPH_TOOLS/5.5/bin/ocamlopt"
fixture tour-5.5 5.5 tour 100 -F 499 -z --call-graph dwarf
"$testdata/record-clock.sh"

# What `perf record -g` makes of a program without frame pointers.
cd /srv/demo/tour-4.14
env -i PATH=/usr/bin:/bin perf record -q -N -e cpu-clock:u -F 499 -g -o junk.data -- ./tour 100 >/dev/null
env -i PATH=/usr/bin:/bin perf script -i junk.data >"$testdata/recordings/tour-4.14/junk.txt"
install -m 644 junk.data "$testdata/recordings/tour-4.14"
