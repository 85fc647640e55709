(* Three domains compute one after another, without allocating. Each prints its function and its id. *)

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let[@inline never] first () = 1 + churn 100_000_000
let[@inline never] second () = 2 + churn 100_000_000
let[@inline never] third () = 3 + churn 100_000_000

let run (name, work) =
  let domain = Domain.spawn work in
  ignore (Domain.join domain);
  Printf.printf "In_turn.%s %d\n" name (Domain.get_id domain :> int)

let () = List.iter run [ ("first", first); ("second", second); ("third", third) ]
