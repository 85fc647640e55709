(* A program to compare builds of. It has lambdas and shadowed functions, whose names hold
   their lines. The tests and the benchmark edit the lines marked "edit". *)

let[@inline never] churn n =
  let acc = ref n in
  for i = 1 to n do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let work = 100_000 * int_of_string Sys.argv.(1)

let[@inline never] checksum () =
  let acc = ref 0 in
  for i = 1 to work * 2 (* edit: checksum *) do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let[@inline never] step () =
  let acc = ref 0 in
  for i = 1 to work do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let first_step = step
let[@inline never] step () = 1 + churn (2 * work)
let[@inline never] (* edit: wrapper *) wrapper () = 1 + step ()
let[@inline never] twice f = f () + f ()

let[@inline never] stages () =
  let never = twice (fun () -> if work < 0 then churn work else 0) in
  let short = twice (fun () -> 1 + churn (work / 2)) in
  let long = twice (fun () -> 2 + churn work) in
  never + short + long

let[@inline never] index () =
  let table = Hashtbl.create 16 in
  for i = 1 to work / 100 do
    Hashtbl.replace table (string_of_int (i land 4095)) [ i ]
  done;
  Hashtbl.length table

let[@inline never] legacy () = 3 + churn work
let[@inline never] modern () = 4 + churn work

let () =
  let last = legacy () (* edit: last *) in
  Printf.printf "%d\n" (checksum () + first_step () + wrapper () + stages () + index () + last)
