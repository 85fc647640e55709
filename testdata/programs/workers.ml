(* Work in a thread, a forked child and the main thread, in equal parts. *)

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let work = 100_000 * int_of_string Sys.argv.(1)
let[@inline never] in_thread () = ignore (Sys.opaque_identity (churn work))
let[@inline never] in_child () = ignore (Sys.opaque_identity (churn work))
let[@inline never] in_main () = ignore (Sys.opaque_identity (churn work))

let () =
  (match Unix.fork () with
   | 0 -> in_child (); exit 0
   | child -> ignore (Unix.waitpid [] child));
  Thread.join (Thread.create in_thread ());
  in_main ();
  print_endline "done"
