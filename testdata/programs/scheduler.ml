(* OCaml 5: a scheduler on each of two domains, whose tasks run under nested handlers. They
   allocate, call C, are called back from C, and switch often. The argument is the rounds. *)

open Effect
open Effect.Deep

type _ Effect.t += Yield : unit Effect.t | Ask : int Effect.t | Count : unit Effect.t

external through_c : (int -> int) -> int -> int = "scheduler_through_c"
external mix : int -> int = "scheduler_mix" [@@noalloc]

let[@inline never] allocate n = List.length (List.rev (List.init n string_of_int))
let[@inline never] rec nest depth n = if depth = 0 then allocate n else 1 + nest (depth - 1) n
let[@inline never] called_back n = 1 + allocate n

let[@inline never] task () =
  for round = 1 to 200 do
    ignore (nest round (perform Ask));
    ignore (mix 5_000);
    ignore (through_c called_back 50);
    (try ignore (List.assoc round [ (0, 0) ]) with Not_found -> ());
    for _ = 1 to 10 do
      perform Count
    done;
    perform Yield
  done

let[@inline never] answering body =
  let effc (type a) (e : a Effect.t) =
    match e with Ask -> Some (fun (k : (a, unit) continuation) -> continue k 100) | _ -> None
  in
  try_with body () { effc };
  ignore (Sys.opaque_identity ())

let[@inline never] counting body =
  let count = ref 0 in
  let effc (type a) (e : a Effect.t) =
    match e with
    | Count -> Some (fun (k : (a, unit) continuation) -> incr count; continue k ())
    | _ -> None
  in
  try_with body () { effc };
  ignore (Sys.opaque_identity !count)

let[@inline never] schedule tasks =
  let ready = Queue.create () in
  let effc (type a) (e : a Effect.t) =
    match e with
    | Yield -> Some (fun (k : (a, unit) continuation) -> Queue.push (fun () -> continue k ()) ready)
    | _ -> None
  in
  for _ = 1 to tasks do
    Queue.push (fun () -> try_with counting (fun () -> answering task) { effc }) ready
  done;
  while not (Queue.is_empty ready) do
    Queue.pop ready ()
  done

let[@inline never] work () =
  for _ = 1 to int_of_string Sys.argv.(1) do
    schedule 8
  done

let () =
  let other = Domain.spawn work in
  work ();
  Domain.join other
