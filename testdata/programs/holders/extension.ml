(* A plugin, with a global and a thread of its own. *)

let table = Array.init 3000 string_of_int

let[@inline never] in_plugin () =
  let text = Bytes.create 60_000 in
  Unix.sleep 1000;
  ignore (Sys.opaque_identity text)

let thread = Thread.create in_plugin ()
