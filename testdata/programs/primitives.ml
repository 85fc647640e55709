(* Lambdas that only call C, and so are never sampled themselves, beside one that is. *)

let text = String.make 20_000 'x'
let numbers = List.init 2000 Fun.id
let rounds = List.init 20 Fun.id
let keep value = ignore (Sys.opaque_identity value)
let[@inline never] hashing () = keep (List.iter (fun _ -> keep (Digest.string text)) rounds)
let[@inline never] marshalling () = keep (List.iter (fun _ -> keep (Marshal.to_string numbers [])) rounds)

let[@inline never] printing () =
  for _ = 1 to 100 do
    List.iter (fun i -> keep (string_of_float (float i))) rounds
  done

let () =
  for _ = 1 to 300 do
    hashing ();
    marshalling ();
    printing ()
  done
