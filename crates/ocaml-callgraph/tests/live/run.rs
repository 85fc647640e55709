//! What a saved profile says of its run agrees with what the program says of itself.

use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use lab::Compiler::{V4_14, V5_3};
use lab::recorder::{self, Rights};
use lab::{Compiler, Workload};

use crate::TOOL;
use crate::support::{Tool, scratch};

/// The program sleeps as well as works, so that its elapsed and processor times differ.
const PROGRAM: &str = r#"
let () =
  let start = Unix.gettimeofday () in
  Unix.sleepf 0.4;
  while Sys.time () < 0.5 do
    for i = 1 to 100_000 do ignore (Sys.opaque_identity (ref i)) done
  done;
  Printf.printf "%s %f %f%!" Sys.ocaml_version (Unix.gettimeofday () -. start) (Sys.time ());
  if Sys.argv.(1) = "kill" then Unix.kill (Unix.getpid ()) Sys.sigkill;
  exit 3
"#;

#[test]
fn the_saved_run_is_what_the_program_saw() {
    for (compiler, rights, ending, status, signal) in
        [(V4_14, Rights::User, "exit", Some(3), None), (V5_3, Rights::Ours, "kill", None, Some(9))]
    {
        let scratch = scratch();
        let directory = scratch.path();
        std::fs::write(directory.join("timed.ml"), PROGRAM).unwrap();
        let build = ["-g", "-o", "timed", "timed.ml"];
        lab::run(compiler.ocamlopt(directory).args(Compiler::UNIX).args(build));
        let arguments = [ending, "two words", "", "é\"\n"];
        let workload = Workload::new(compiler, directory, "./timed".into(), &arguments);

        let mut recorder = recorder::command(TOOL.as_ref(), rights, &[], &workload);
        let start = Instant::now();
        let output = recorder.output().unwrap();
        let with_recorder = start.elapsed().as_secs_f64();
        assert_eq!((output.status.code(), output.status.signal()), (status, signal), "{output:?}");
        let printed = String::from_utf8(output.stdout).unwrap();
        let printed: Vec<&str> = printed.split(' ').collect();
        let [own_elapsed, own_processor] = [1, 2].map(|at| printed[at].parse::<f64>().unwrap());

        let run = &Tool::at(directory).report("profile.pb.gz").0["runs"][0];
        assert_eq!(run["command_line"], serde_json::json!([&["./timed"], &arguments[..]].concat()));
        assert_eq!(run["exit_status"], serde_json::json!(status));
        assert_eq!(run["exit_signal"], serde_json::json!(signal));
        assert_eq!(run["compiler"], printed[0]);
        let seconds = |field: &str| run[field].as_f64().unwrap() / 1e9;
        // The program's own clock misses its start and its end, which a busy machine draws out.
        let possible = own_elapsed - 0.05..with_recorder.min(own_elapsed + 0.3);
        assert!(possible.contains(&seconds("elapsed_nanoseconds")), "{run} for {possible:?}");
        let error = seconds("processor_nanoseconds") - own_processor;
        assert!(error.abs() < 0.03, "{run} for {own_processor}");
    }
}
