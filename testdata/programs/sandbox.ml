(* Works, confines itself in the way that the argument names, and works again. *)

external confine : string -> unit = "sandbox_confine"

let work () =
  for _ = 1 to 100_000 do
    ignore (Sys.opaque_identity (List.init 200 succ))
  done

let () =
  work ();
  confine Sys.argv.(1);
  work ();
  Bytes.fill (Bytes.create 1_000_000) 0 1_000_000 'x'
