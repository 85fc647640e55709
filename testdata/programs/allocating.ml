(* Allocates in unlike ways, and prints each function's share by the runtime's own count, then the
   total. The argument is the rounds. With `full` after it, each ends with a full collection; a number
   there sets the pace, as a percentage of the usual arithmetic. *)

let keep x = ignore (Sys.opaque_identity x)

let[@inline never] pairs n = for i = 1 to n do keep (i, i) done
let[@inline never] wide n = for i = 1 to n do keep [| i; i; i; i; i; i; i; i; i; i; i; i; i; i; i |] done
let[@inline never] strings n = for _ = 1 to n do keep (Bytes.create 1000) done
let[@inline never] large_arrays n = for _ = 1 to n do keep (Array.create_float 20_000) done

let[@inline never] merged n =
  for i = 1 to n do
    let small = Some i in
    let large = (small, i, i, i, i) in
    keep large
  done

let marshalled = Marshal.to_string (List.init 20_000 (fun i -> i)) []
let[@inline never] unmarshalled n = for _ = 1 to n do keep (Marshal.from_string marshalled 0) done

(* Together these two make a loop whose length divides the heap's. *)
let[@inline never] in_step_first i = keep (i, i, i)
let[@inline never] in_step_second i = keep (i, i, i, i, i, i, i, i, i, i, i)

let[@inline never] computing n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  keep !acc

let option = if Array.length Sys.argv > 2 then Sys.argv.(2) else "100"
let percent = if option = "full" then 100 else int_of_string option
let collect = if option = "full" then Gc.full_major else Gc.minor
let[@inline never] collecting n = for _ = 1 to n do collect () done

let () =
  let rounds = int_of_string Sys.argv.(1) in
  let in_step n = for i = 1 to n do in_step_first i; in_step_second i done in
  let work =
    [ ("pairs", pairs, 50_000); ("wide", wide, 5_000); ("strings", strings, 1_500); ("merged", merged, 15_000);
      ("large_arrays", large_arrays, 8); ("in_step", in_step, 20_000); ("computing", computing, 30_000 * percent);
      ("unmarshalled", unmarshalled, 1); ("collecting", collecting, 1) ]
  in
  let allocated () = Gc.minor (); Gc.allocated_bytes () in
  let start = allocated () in
  let each = List.map (fun (name, f, n) -> let before = allocated () in f n; (name, allocated () -. before)) work in
  let round = List.fold_left (fun sum (_, bytes) -> sum +. bytes) 0. each in
  for _ = 2 to rounds do List.iter (fun (_, f, n) -> f n) work done;
  let total = allocated () -. start in
  let print name bytes = Printf.printf "Allocating.%s %f\n" name (100. *. bytes /. round) in
  List.iter
    (function
      | "in_step", bytes -> print "in_step_first" (bytes /. 4.); print "in_step_second" (bytes *. 3. /. 4.)
      | name, bytes -> print name bytes)
    each;
  Printf.printf "bytes %f\n" total
