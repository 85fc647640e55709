(* Loaded by host.ml. *)

let[@inline never] churn n =
  let acc = ref [] in
  for i = 1 to n do
    acc := if i land 1023 = 0 then [] else i :: !acc
  done;
  List.length !acc

let[@inline never] run () = 1 + churn 100_000_000
let () = Printf.printf "%d\n" (1 + run ())
