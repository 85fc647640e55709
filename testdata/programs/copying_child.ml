(* Fills 40 MB of the major heap, and forks a child that writes to all of it. *)

let () =
  let numbers = Array.make 5_000_000 0 in
  match Unix.fork () with
  | 0 -> for index = 0 to Array.length numbers - 1 do numbers.(index) <- index done
  | _ -> ignore (Unix.wait ())
