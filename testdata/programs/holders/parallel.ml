(* For OCaml 5: a suspended fiber, a domain that waits, and what a domain that has ended left. *)

type _ Effect.t += Suspend : unit Effect.t

let suspended : (unit, unit) Effect.Deep.continuation list ref = ref []

let[@inline never] task () =
  let text = Bytes.create 300_000 in
  Effect.perform Suspend;
  ignore (Sys.opaque_identity text)

let () =
  let effc (type a) (e : a Effect.t) : ((a, unit) Effect.Deep.continuation -> unit) option =
    match e with Suspend -> Some (fun k -> suspended := k :: !suspended) | _ -> None
  in
  let nested () = Effect.Deep.try_with task () { effc = (fun _ -> None) } in
  Effect.Deep.try_with nested () { effc }

let orphaned = Domain.join (Domain.spawn (fun () -> List.init 5000 string_of_int))

let[@inline never] in_domain () =
  let numbers = List.init 7000 float in
  Unix.sleep 1000;
  ignore (Sys.opaque_identity numbers)

let waiting = Domain.spawn in_domain
