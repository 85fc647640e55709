(* Before OCaml 5.1, its symbols do not show where the unit's name ends. *)

let[@inline never] spin__twice rounds =
  let sum = ref 0 in
  for i = 1 to 2 * rounds do
    sum := !sum + (i lxor (!sum lsr 3))
  done;
  !sum
