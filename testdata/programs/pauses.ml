(* Watches the clock for two seconds at the depth given, and prints its pauses in microseconds. *)

let[@inline never] watch () =
  let start = Unix.gettimeofday () in
  let last = ref start and pauses = ref [] in
  while !last -. start < 2. do
    let now = Unix.gettimeofday () in
    if now -. !last > 20e-6 then pauses := (1e6 *. (now -. !last)) :: !pauses;
    last := now
  done;
  let sorted = Array.of_list (List.sort compare (0. :: !pauses)) in
  let at percent = sorted.((Array.length sorted - 1) * percent / 100) in
  Printf.printf "median %.0f\n99th %.0f\nlongest %.0f\n" (at 50) (at 99) (at 100);
  0

let[@inline never] rec dive depth = if depth = 0 then watch () else 1 + dive (depth - 1)
let () = ignore (dive (int_of_string Sys.argv.(1)))
