(* Every way into and out of OCaml code that an unwinder has to cross.
   Each [spin] first prints its own call stack, which the tests take as the truth.
   The argument scales the work. *)

external through_c : (int -> int) -> int -> int = "tour_through_c"
external c_spin : int -> int = "tour_spin"
external c_spin_noalloc : int -> int = "tour_spin_noalloc" [@@noalloc]

external c_spin_eight : int -> int -> int -> int -> int -> int -> int -> int -> int
  = "tour_bytecode_only" "tour_spin_eight"

let work = 100_000 * int_of_string Sys.argv.(1)

let[@inline never] spin label n =
  Printf.printf "stack %s\n%s" label
    (Printexc.raw_backtrace_to_string (Printexc.get_callstack 1000));
  let acc = ref n in
  for i = 1 to work do
    acc := ((!acc * 1103515245) + i) lxor (!acc lsr 7)
  done;
  !acc

let[@inline never] ( >>= ) x f = 1 + f x

module Sub = struct
  let[@inline never] go n = 1 + spin "submodule" n
end

let[@inline always] wrapper n = 2 + spin "inlined" n
let[@inline never] via_inlined n = 3 * wrapper n

let[@inline never] via_lambda n =
  1 + (n >>= fun x -> 1 + spin "lambda" (x + n))

let[@inline never] via_handlers n =
  try 1 + (try 2 + spin "handlers" n with Exit -> 0) with Not_found -> 0

let[@inline never] called_back n = 1 + spin "callback" n
let[@inline never] via_callback n = 1 + through_c called_back n

let[@inline never] twin n = 1 + spin "first twin" n
let first_twin = twin
let[@inline never] twin n = 2 + spin "second twin" n

let[@inline never] rec descend depth =
  if depth = 0 then 1 + spin "recursion" depth else 1 + descend (depth - 1)

let[@inline never] in_c n = 1 + c_spin n
let[@inline never] in_c_noalloc n = 1 + c_spin_noalloc n
let[@inline never] in_c_stack_arguments n = 1 + c_spin_eight n 2 3 4 5 6 7 8

(* The collector is entered from inside two handlers, where the CFI is wrong. *)
let[@inline never] allocate_in_handlers n =
  let kept = Array.make 20_000 [] in
  for i = 1 to n / 8 do
    try (try kept.(i mod 20_000) <- [ i; i + 1 ] with Exit -> ()) with Not_found -> ()
  done;
  Array.length kept

let[@inline never] thrower i = if i land 1 = 0 then raise Exit else i

let[@inline never] raise_often n =
  let acc = ref 0 in
  for i = 1 to n / 4 do
    try acc := !acc + thrower i with Exit -> incr acc
  done;
  !acc

let[@inline never] in_libc n =
  let block = Bytes.create 1_000_000 in
  for i = 1 to n / 20_000 do
    Bytes.blit block (i land 7) block 64 900_000
  done;
  Bytes.length block

let[@inline never] main () =
  let stages =
    [ Sub.go; via_inlined; via_lambda; via_handlers; via_callback; first_twin; twin;
      (fun _ -> 1 + descend 20); in_c; in_c_noalloc; in_c_stack_arguments;
      allocate_in_handlers; raise_often; in_libc ]
  in
  let total = List.fold_left (fun acc stage -> acc + stage work) 0 stages in
  Printf.printf "total %d\n" total

let () = main (); flush stdout
