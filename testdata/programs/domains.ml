(* OCaml 5: domains that allocate at unlike rates. One is slow, one sleeps, and the collections that
   the fast one sets off keep interrupting them. Prints their shares and the total. *)

let keep x = ignore (Sys.opaque_identity x)
let rounds = int_of_string Sys.argv.(1)

let[@inline never] computing n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  keep !acc

let[@inline never] fast () = for _ = 1 to rounds do for i = 1 to 60_000 do keep (i, i) done; computing 700_000 done
let[@inline never] slow () = for _ = 1 to rounds do for i = 1 to 10_000 do keep (i, i); computing 40 done done
let[@inline never] sleepy () = for _ = 1 to rounds do for i = 1 to 20_000 do keep (i, i) done; Unix.sleepf 0.001 done

let () =
  let counted (name, work) = Domain.spawn (fun () -> work (); (name, 8. *. Gc.minor_words ())) in
  let each = List.map Domain.join (List.map counted [ ("fast", fast); ("slow", slow); ("sleepy", sleepy) ]) in
  let total = List.fold_left (fun sum (_, bytes) -> sum +. bytes) 0. each in
  List.iter (fun (name, bytes) -> Printf.printf "Domains.%s %f\n" name (100. *. bytes /. total)) each;
  Printf.printf "Domains.computing 0\nbytes %f\n" total
