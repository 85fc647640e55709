(* Prints the id of a child that outlives it by a minute. *)

let () =
  match Unix.fork () with
  | 0 ->
      List.iter Unix.close [ Unix.stdout; Unix.stderr ];
      Unix.sleep 60
  | child -> print_int child
