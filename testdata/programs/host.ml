(* Loads the plugin named on the command line. *)

let[@inline never] load path = Dynlink.loadfile path; print_endline "loaded"
let () = load Sys.argv.(1); flush stdout
