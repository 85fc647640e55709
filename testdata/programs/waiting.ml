(* Takes turns at sleeping, computing, reading a pipe, waiting for a mutex and waiting for a child,
   and prints the share of the main thread's time that each had by its own clock. The argument is
   the rounds. *)

let[@inline never] sleeping () = Unix.sleepf 0.03; 0

let[@inline never] computing () =
  let acc = ref 1 in
  for i = 1 to 10_000_000 do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

(* The other thread answers each request after a delay. It has no call in common with the main one,
   since perf's stacks of OCaml 5 say only which primitive waited. *)
let requests, request = Unix.pipe ()
let answers, answer = Unix.pipe ()
let mutex = Mutex.create ()
let delay seconds = ignore (Unix.select [] [] [] seconds)
let say pipe byte = assert (Unix.single_write_substring pipe byte 0 1 = 1)

let serve () =
  let channel = Unix.in_channel_of_descr requests in
  while true do
    match input_char channel with
    | 'r' -> delay 0.02; say answer "."
    | _ -> assert (Mutex.try_lock mutex); say answer "."; delay 0.04; Mutex.unlock mutex
  done

let[@inline never] reading byte =
  say request byte;
  1 + Unix.read answers (Bytes.create 1) 0 1

let[@inline never] locking () = Mutex.lock mutex; Mutex.unlock mutex; 0
let[@inline never] spawning () = 1 + Sys.command "exec sleep 0.01"

let () =
  ignore (Thread.create serve ());
  let times = Hashtbl.create 5 in
  let note name start =
    let before = Option.value (Hashtbl.find_opt times name) ~default:0. in
    Hashtbl.replace times name (before +. Unix.gettimeofday () -. start)
  in
  for _ = 1 to int_of_string Sys.argv.(1) do
    let start = Unix.gettimeofday () in
    ignore (sleeping ()); note "sleeping" start;
    let start = Unix.gettimeofday () in
    ignore (computing ()); note "computing" start;
    let start = Unix.gettimeofday () in
    ignore (reading "r"); ignore (reading "l"); note "reading" start;
    let start = Unix.gettimeofday () in
    ignore (locking ()); note "locking" start;
    let start = Unix.gettimeofday () in
    ignore (spawning ()); note "spawning" start
  done;
  let total = Hashtbl.fold (fun _ -> ( +. )) times 0. in
  Hashtbl.iter (fun name time -> Printf.printf "Waiting.%s %.2f\n" name (100. *. time /. total)) times
