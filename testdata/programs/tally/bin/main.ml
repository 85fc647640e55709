(* A dune project with a library of its own, a vendored one and two installed ones. *)

let line = Printf.sprintf {|{"name": "%s-42", "sizes": [1, 2, 3]}|} (String.make 200 'a')

let () =
  for _ = 1 to 40_000 do
    ignore (Sys.opaque_identity (Tally.Core.count line + Pad.width "padding"))
  done
