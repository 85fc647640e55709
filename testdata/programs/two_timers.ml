(* Allocates under two interval timers, whose handlers nest on the signal stack. The argument is the
   rounds. *)

let timers = [ (Sys.sigprof, Unix.ITIMER_PROF); (Sys.sigvtalrm, Unix.ITIMER_VIRTUAL) ]

let set seconds =
  let setting = { Unix.it_interval = seconds; it_value = seconds } in
  List.iter (fun (_, timer) -> ignore (Unix.setitimer timer setting)) timers

let () =
  List.iter (fun (signal, _) -> Sys.set_signal signal (Signal_handle ignore)) timers;
  set 0.001;
  for _ = 1 to int_of_string Sys.argv.(1) do
    ignore (Sys.opaque_identity (List.init 200 succ))
  done;
  set 0.
