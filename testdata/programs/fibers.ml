(* OCaml 5: a scheduler on each of two domains. Its tasks recurse, so that their fibers
   grow and move, then allocate and call C. *)

open Effect
open Effect.Deep

type _ Effect.t += Yield : unit Effect.t

let[@inline never] hash_keys n =
  let acc = ref 0 in
  for i = 1 to n do
    acc := !acc + Hashtbl.hash (i, string_of_int i)
  done;
  !acc

let[@inline never] make_lists n = List.length (List.rev (List.init n (fun i -> Some i)))

let[@inline never] rec nest depth work = if depth = 0 then work 20_000 else 1 + nest (depth - 1) work

let[@inline never] hashing_task () =
  for round = 1 to 10 do
    ignore (nest (round * 10) hash_keys);
    perform Yield
  done

let[@inline never] listing_task () =
  for round = 1 to 40 do
    ignore (nest round make_lists);
    perform Yield
  done

let[@inline never] schedule tasks =
  let ready = Queue.create () in
  let effc (type a) (e : a Effect.t) =
    match e with
    | Yield -> Some (fun (k : (a, unit) continuation) -> Queue.push (fun () -> continue k ()) ready)
    | _ -> None
  in
  List.iter (fun task -> Queue.push (fun () -> try_with task () { effc }) ready) tasks;
  while not (Queue.is_empty ready) do
    Queue.pop ready ()
  done

let rounds = int_of_string Sys.argv.(1)

let[@inline never] first_domain () =
  for _ = 1 to rounds do
    schedule [ hashing_task; listing_task ];
    ignore (hash_keys 100_000)
  done

let[@inline never] second_domain () =
  for _ = 1 to rounds do
    schedule [ listing_task; hashing_task ];
    ignore (make_lists 300_000)
  done

let () =
  let other = Domain.spawn second_domain in
  first_domain ();
  Domain.join other
