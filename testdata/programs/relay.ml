(* Eight clients each ask for a piece of work through ten layers of promises. *)

open Lwt.Infix

let[@inline never] work () = List.length (List.init 20_000 (fun i -> (i, i)))
let rec layer depth = if depth = 0 then Lwt.pause () >|= work else layer (depth - 1) >|= fun n -> n + depth
let rec client rounds = if rounds = 0 then Lwt.return_unit else layer 10 >>= fun _ -> client (rounds - 1)
let () = Lwt_main.run (Lwt.join (List.init 8 (fun _ -> client 300)))
