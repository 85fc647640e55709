(* Prints a version of its own that reads like a release of OCaml, and then the compiler's. *)

let () = List.iter print_endline [ "4.02.1"; Sys.ocaml_version ]
