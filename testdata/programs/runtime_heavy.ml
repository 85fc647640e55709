(* About 70% of the time is in C and the collector, reached from many callers. *)

module Strings = Map.Make (String)

type tree = Leaf | Node of tree * int * tree

let rec build depth = if depth = 0 then Leaf else Node (build (depth - 1), depth, build (depth - 1))
let rec size = function Leaf -> 0 | Node (l, _, r) -> size l + 1 + size r

let[@inline never] grow_trees () =
  let forest = Array.init 8 (fun _ -> build 14) in
  Array.fold_left (fun n t -> n + size t) 0 forest

let[@inline never] count_pairs n =
  let table = Hashtbl.create 16 in
  for i = 1 to n do
    Hashtbl.replace table (i mod 977, string_of_int i) i
  done;
  Hashtbl.length table

let[@inline never] sort_records n =
  List.length (List.sort compare (List.init n (fun i -> (i * 7919 mod 1009, [ i ]))))

let[@inline never] index_words n =
  let words = ref Strings.empty in
  for i = 1 to n do
    words := Strings.add (Printf.sprintf "word-%d" (i * 31 mod n)) i !words
  done;
  Strings.cardinal !words

let text = String.make 200_000 'x'
let[@inline never] checksum rounds =
  let n = ref 0 in
  for _ = 1 to rounds do
    n := !n + Char.code (Digest.string text).[0]
  done;
  !n

let[@inline never] copy_deeply value = 1 + size (Marshal.from_string (Marshal.to_string value []) 0)

let[@inline never] shuffle cells rounds =
  let n = Array.length cells in
  for i = 1 to rounds do
    cells.(i * 7 mod n) <- Some i
  done;
  n

let[@inline never] load () = count_pairs 20_000 + grow_trees () + checksum 6
let[@inline never] query () = sort_records 12_000 + count_pairs 5_000 + index_words 8_000
let[@inline never] store tree cells = copy_deeply tree + checksum 12 + shuffle cells 200_000

let () =
  let tree = build 15 and cells = Array.make 50_000 None and total = ref 0 in
  for _ = 1 to int_of_string Sys.argv.(1) do
    total := !total + load () + query () + store tree cells
  done;
  Printf.printf "%d\n" !total
