(* Recursion far deeper than a stack copy, under two callers that split the work 3 to 1.
   Arguments: the depth and the number of rounds. *)

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let[@inline never] rec dive depth n = if depth = 0 then churn n else 1 + dive (depth - 1) n

let[@inline never] heavy depth = churn 1_500_000 + dive depth 30_000_000
let[@inline never] light depth = churn 500_000 + dive depth 10_000_000

let () =
  let depth = int_of_string Sys.argv.(1) and total = ref 0 in
  for _ = 1 to int_of_string Sys.argv.(2) do
    total := !total + heavy depth + light depth
  done;
  Printf.printf "%d\n" !total
