(* Two domains get in each other's way, and their ids are printed. With "lock", the first computes
   while it holds a mutex that the second wants. With "collect", the second asks for one empty minor
   collection after another, and the first is slow to take part, since it is mostly in C. *)

let mutex = Mutex.create ()
let has_begun = Atomic.make false
let is_done = Atomic.make false

let[@inline never] busy () =
  let text = Bytes.create 4_000_000 and stop = Unix.gettimeofday () +. 0.8 in
  Mutex.lock mutex;
  Atomic.set has_begun true;
  while Unix.gettimeofday () < stop do
    Bytes.fill text 0 (Bytes.length text) 'x'
  done;
  Atomic.set is_done true;
  Mutex.unlock mutex

let[@inline never] blocked () = Mutex.lock mutex; Mutex.unlock mutex; ()
let[@inline never] collecting () = while not (Atomic.get is_done) do Gc.minor () done

let () =
  (* This one leaves its slot to the next, whose id then differs from its index. *)
  Domain.join (Domain.spawn ignore);
  let first = Domain.spawn busy in
  while not (Atomic.get has_begun) do Unix.sleepf 0.001 done;
  let second = Domain.spawn (if Sys.argv.(1) = "lock" then blocked else collecting) in
  List.iter Domain.join [ first; second ];
  Printf.printf "%d %d\n" (Domain.get_id first :> int) (Domain.get_id second :> int)
