(* Waits in a call with a timeout while signals that it ignores keep coming, and prints how the call
   ended and whether that was within twice its timeout. The arguments are the call, the signals
   (`children` or `resizes`), and what else it does. *)

external wait : string -> float -> string = "timeouts_wait"
external last_seconds : unit -> float = "timeouts_last_seconds"

let timeout = 0.4
let sigwinch = 28

let spawn body =
  match Unix.fork () with
  | 0 ->
      List.iter Unix.close [ Unix.stdout; Unix.stderr ];
      body ();
      Unix._exit 0
  | child -> child

(* They come for three times the timeout, counted from when the returned descriptor is closed. *)
let start_signals kind =
  let parent = Unix.getpid () and gate, opener = Unix.pipe ~cloexec:true () in
  let after seconds act () =
    Unix.close opener;
    ignore (Unix.read gate (Bytes.create 1) 0 1);
    Unix.sleepf seconds;
    act ()
  in
  let resize () =
    for _ = 1 to 120 do
      Unix.kill parent sigwinch;
      Unix.sleepf (timeout /. 40.)
    done
  in
  let child i = spawn (after (float (i + 1) *. timeout /. 8.) ignore) in
  (opener, if kind = "children" then List.init 24 child else [ spawn (after (timeout /. 8.) resize) ])

let report call opener =
  Unix.close opener;
  let result = wait call timeout in
  let ratio = last_seconds () /. timeout in
  (* The kernel's coarse timers let even an undisturbed call on a socket end up to an eighth late. *)
  if ratio > 0.95 && ratio <= 2. *. 1.125 then Printf.printf "%s in time\n%!" result
  else Printf.printf "%s after %.2f times its timeout\n%!" result ratio

(* Each of these takes a tenth of a second of processor time, allocates, and touches new pages. *)
let[@inline never] work () =
  let start = Sys.time () and kept = ref [] in
  while Sys.time () -. start < 0.1 do
    kept := Bytes.make 20_000 'x' :: !kept;
    for _ = 1 to 1000 do
      ignore (Sys.opaque_identity (List.init 100 succ))
    done
  done;
  List.length !kept

let[@inline never] afterwards () = 1 + work ()
let[@inline never] in_child () = 1 + work ()
let[@inline never] in_thread () = 1 + work ()
let[@inline never] after_exec () = 1 + work ()

let run call kind action =
  let opener, senders = start_signals kind in
  if action = "beside-busy-thread" then (
    let is_done = ref false in
    let waiter = Thread.create (fun () -> report call opener; is_done := true) () in
    while not !is_done do
      ignore (Sys.opaque_identity (List.init 100 succ))
    done;
    Thread.join waiter)
  else (
    (* An exec has to wait until the recorder has taken the end of this thread. *)
    if action = "exec" then ignore (Thread.create Thread.delay 60.);
    report call opener);
  let end_signals () = List.iter (fun pid -> Unix.kill pid Sys.sigkill) senders in
  (match action with
  | "fork" -> ignore (Unix.waitpid [] (spawn (fun () -> ignore (in_child ()))))
  | "thread" -> Thread.join (Thread.create in_thread ())
  | "exec" ->
      end_signals ();
      Unix.execv Sys.executable_name [| "timeouts" |]
  | "nothing" -> ()
  | _ -> ignore (afterwards ()));
  end_signals ()

let () =
  match Sys.argv with [| _; call; kind; action |] -> run call kind action | _ -> ignore (after_exec ())
