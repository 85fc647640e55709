(* Allocates short lists with arithmetic between them, and prints the total. The arguments are the
   megabytes and, to set the pace, a percentage of the usual arithmetic. *)

let[@inline never] rec build n list = if n = 0 then list else build (n - 1) (n :: list)

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let () =
  let percent = if Array.length Sys.argv > 2 then int_of_string Sys.argv.(2) else 100 in
  for _ = 1 to int_of_string Sys.argv.(1) * 1_000_000 / 2400 do
    ignore (Sys.opaque_identity (build 100 []));
    ignore (Sys.opaque_identity (churn (10 * percent)))
  done;
  Printf.printf "bytes %f\n" (Gc.allocated_bytes ())
