(* The same work, and then what the first argument says: fail, sleep, or allocate so many megabytes. *)

let[@inline never] work () =
  for i = 1 to 50_000_000 do
    ignore (Sys.opaque_identity (i / 7))
  done

let[@inline never] allocate megabytes =
  for i = 1 to megabytes * 1_000_000 / 24 do
    ignore (Sys.opaque_identity (i, i))
  done

let () =
  work ();
  match Sys.argv.(1) with
  | "fail" -> exit 3
  | "sleep" -> Unix.sleepf 1.5
  | megabytes -> allocate (int_of_string megabytes)
