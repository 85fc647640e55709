(* Two domains make lists and drop them at once. The share of the bytes that were promoted is printed. *)

let[@inline never] make () =
  for _ = 1 to 200_000 do
    ignore (Sys.opaque_identity (List.init 100 Fun.id))
  done

let () =
  let other = Domain.spawn make in
  make ();
  Domain.join other;
  let { Gc.promoted_words; minor_words; _ } = Gc.quick_stat () in
  Printf.printf "promoted %f\n" (100. *. promoted_words /. minor_words)
