(* Takes turns at unlike kinds of work, and prints the share of processor time that each had by
   its own clock. The argument is the rounds. *)

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let[@inline never] computing () = 1 + churn 3_000_000
let[@inline never] allocating () = 1 + List.length (List.rev (List.init 60_000 string_of_int))

let zero = Unix.openfile "/dev/zero" [ O_RDONLY ] 0
let buffer = Bytes.create 65536

let[@inline never] in_kernel () =
  for _ = 1 to 1500 do
    assert (Unix.read zero buffer 0 65536 = 65536)
  done;
  0

let[@inline never] napping () =
  for _ = 1 to 4 do
    Unix.sleepf 0.0005;
    ignore (churn 300_000)
  done;
  0

let () =
  let kinds = [ ("computing", computing); ("allocating", allocating); ("in_kernel", in_kernel); ("napping", napping) ] in
  let kinds = List.map (fun (name, work) -> (name, work, ref 0.)) kinds in
  let start = Sys.time () in
  for _ = 1 to int_of_string Sys.argv.(1) do
    List.iter
      (fun (_, work, spent) ->
        let before = Sys.time () in
        ignore (work ());
        spent := !spent +. Sys.time () -. before)
      kinds
  done;
  let total = Sys.time () -. start in
  List.iter (fun (name, _, spent) -> Printf.printf "Split.%s %f\n" name (100. *. !spent /. total)) kinds;
  Printf.printf "seconds %f\n" total
