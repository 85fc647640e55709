(* Allocates short lists, with enough arithmetic between them to make about 1 GB a second, and
   prints the total. The argument is the megabytes. *)

let[@inline never] rec build n list = if n = 0 then list else build (n - 1) (n :: list)

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let () =
  for _ = 1 to int_of_string Sys.argv.(1) * 1_000_000 / 2400 do
    ignore (Sys.opaque_identity (build 100 []));
    ignore (Sys.opaque_identity (churn 1000))
  done;
  Printf.printf "bytes %f\n" (Gc.allocated_bytes ())
