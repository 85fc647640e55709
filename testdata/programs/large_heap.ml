(* Fills a table with so many megabytes, in blocks of 37 bytes on average. It then allocates until a
   signal comes, and prints the longest time for which it did not run. *)

type entry = { id : int; name : string; hits : int; parent : int }

let table = Hashtbl.create 16

let () =
  for id = 1 to int_of_string Sys.argv.(1) * 9000 do
    Hashtbl.replace table id { id; name = Printf.sprintf "%020d" id; hits = 0; parent = id / 2 }
  done;
  let is_over = ref false and longest = ref 0. in
  Sys.set_signal Sys.sigterm (Signal_handle (fun _ -> is_over := true));
  Gc.full_major ();
  Printf.printf "ready\n%!";
  let last = ref (Unix.gettimeofday ()) in
  while not !is_over do
    let now = Unix.gettimeofday () in
    longest := max !longest (now -. !last);
    last := now;
    ignore (Sys.opaque_identity (ref now))
  done;
  Printf.printf "%f\n" !longest
