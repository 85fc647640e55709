(* Computes until it is no longer traced, and then does what tracing would have dealt with. The first
   argument says what. It fails if it is still traced after some seconds. *)

external is_traced : unit -> bool = "restless_is_traced"
external wait_briefly : int -> bool = "restless_wait_briefly"
external confine : unit -> unit = "restless_confine"

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let compute n = ignore (Sys.opaque_identity (churn n))

let[@inline never] await_freedom () =
  let start = Sys.time () in
  while compute 2_000_000; is_traced () do
    if Sys.time () -. start > 20. then failwith "still traced"
  done

(* Each of these works for a tenth of a second by its own clock. *)
let[@inline never] work () =
  let start = Sys.time () in
  while Sys.time () -. start < 0.1 do compute 500_000 done;
  0

let[@inline never] in_thread () = 1 + work ()
let[@inline never] in_child () = 1 + work ()
let[@inline never] in_orphan () = 1 + work ()
let[@inline never] in_command () = 1 + work ()
let[@inline never] after_exec () = 1 + work ()
let[@inline never] at_bottom () = 1 + work ()
let[@inline never] at_last () = 1 + work ()
let[@inline never] rec dive depth = if depth = 0 then at_bottom () else 1 + dive (depth - 1)
let self = Sys.executable_name
let fork body = if Unix.fork () = 0 then (body (); exit 0)

let family () =
  fork (fun () -> ignore (in_child ()));
  ignore (Unix.wait ());
  await_freedom ();
  let ended, running = Unix.pipe () in
  fork (fun () -> fork (fun () -> ignore (in_orphan ())));
  Unix.close running;
  ignore (Unix.read ended (Bytes.create 1) 0 1);
  await_freedom ();
  ignore (Sys.command (Filename.quote self ^ " command"));
  await_freedom ();
  Thread.join (Thread.create in_thread ());
  await_freedom ();
  Unix.execv self [| self; "successor" |]

let waits () =
  let interrupted = ref 0 and untraced = ref 0 in
  for round = 1 to 1000 do
    compute 1_000_000;
    if not (wait_briefly (round mod 4)) then incr interrupted;
    if not (is_traced ()) then incr untraced
  done;
  Printf.printf "%d interrupted, mostly %s\n" !interrupted (if !untraced > 500 then "untraced" else "traced")

(* Says how it has spent a second, while it allocates and so handles signals. *)
let watch () =
  let start = Sys.time () and balance = ref 0 in
  while Sys.time () -. start < 1. do
    compute 1_000_000;
    ignore (Sys.opaque_identity (ref 0));
    if is_traced () then incr balance else decr balance
  done;
  print_endline (if !balance < 0 then "mostly untraced" else "mostly traced")

let beside_idle_thread act =
  ignore (Thread.create Unix.sleep 1000);
  await_freedom ();
  act ()

let confined () =
  confine ();
  ignore (work ());
  print_endline "alive"

let count signal =
  let handled = ref 0 in
  Sys.set_signal signal (Signal_handle (fun _ -> incr handled));
  handled

let own_handler () =
  let handled = count Sys.sigurg in
  ignore (work ());
  Unix.kill (Unix.getpid ()) Sys.sigurg;
  ignore (work ());
  Printf.printf "%d handled\n" !handled

let blocked () =
  ignore (Unix.sigprocmask SIG_BLOCK [ Sys.sigurg ]);
  compute 5_000_000;
  print_endline (if wait_briefly 3 then "timed out" else "interrupted")

let overflows () =
  let rec endless depth = 1 + endless (depth + 1) in
  let caught = ref 0 in
  for _ = 1 to 20 do
    await_freedom ();
    try ignore (endless 0) with Stack_overflow -> incr caught
  done;
  Printf.printf "%d overflows\n" !caught

let await_file name =
  close_out (open_out "ready");
  while not (Sys.file_exists name) do compute 2_000_000 done

let catches_interrupt () =
  let handled = count Sys.sigint in
  await_freedom ();
  close_out (open_out "ready");
  while !handled = 0 do compute 1_000_000; ignore (Sys.opaque_identity (ref 0)) done;
  for _ = 1 to 4 do ignore (work ()) done;
  exit !handled

(* The idle thread stays traced, so each exec waits for the recorder to take its end. *)
let execs left =
  beside_idle_thread (fun () ->
      if left > 0 then Unix.execv self [| self; "execs"; string_of_int (left - 1) |])

let () =
  match Sys.argv.(1) with
  | "command" -> ignore (in_command ())
  | "successor" -> ignore (after_exec ())
  | "interrupt" -> catches_interrupt ()
  | "execs" -> execs (int_of_string Sys.argv.(2))
  | "attached" -> await_file "done"
  | act -> (
      await_freedom ();
      match act with
      | "family" -> family ()
      | "waits" -> waits ()
      | "handler" -> own_handler ()
      | "blocked" -> blocked ()
      | "confined" -> confined ()
      | "confined-later" -> Unix.sleepf 0.5; confined ()
      | "confined-as-nobody" -> (try Unix.setuid 65534 with Unix.Unix_error (EPERM, _, _) -> ()); confined ()
      | "threaded" -> beside_idle_thread watch; Unix._exit 0
      | "polling" -> beside_idle_thread (fun () -> ignore (wait_briefly 2); watch ()); Unix._exit 0
      | "deep" -> ignore (dive 300_000)
      | "overflow" -> overflows ()
      | "crash" -> ignore (at_last ()); Unix.kill (Unix.getpid ()) Sys.sigkill
      | "ready" -> await_file "done"
      | _ -> invalid_arg act)
