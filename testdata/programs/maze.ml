(* A first-order program: it digs a maze, finds shortest paths in it with a heap, and prints it
   into a buffer. The argument is the number of mazes. *)

let side = 120
let state = ref 7

let[@inline never] pick bound =
  state := ((!state * 48271) + 11) mod 2147483647;
  !state mod bound

let[@inline never] neighbour cell direction =
  let x = cell mod side and y = cell / side in
  match direction with
  | 0 -> if x > 0 then cell - 1 else -1
  | 1 -> if x < side - 1 then cell + 1 else -1
  | 2 -> if y > 0 then cell - side else -1
  | _ -> if y < side - 1 then cell + side else -1

let rec root groups cell =
  if groups.(cell) = cell then cell
  else begin
    let top = root groups groups.(cell) in
    groups.(cell) <- top;
    top
  end

let[@inline never] join groups a b =
  let a = root groups a and b = root groups b in
  if a <> b then groups.(a) <- b;
  a <> b

let[@inline never] dig () =
  let doors = Array.make (side * side) [] and groups = Array.make (side * side) 0 in
  for cell = 0 to (side * side) - 1 do groups.(cell) <- cell done;
  for _ = 1 to 6 * side * side do
    let cell = pick (side * side) in
    let other = neighbour cell (pick 4) in
    if other >= 0 && (join groups cell other || pick 20 = 0) then begin
      doors.(cell) <- other :: doors.(cell);
      doors.(other) <- cell :: doors.(other)
    end
  done;
  doors

type heap = Empty | Heap of int * int * heap * heap

let rec meld a b =
  match (a, b) with
  | Empty, h | h, Empty -> h
  | Heap (ka, va, la, ra), Heap (kb, vb, lb, rb) ->
      if ka <= kb then Heap (ka, va, meld ra b, la) else Heap (kb, vb, meld rb a, lb)

let rec relax distances distance heap = function
  | [] -> heap
  | cell :: rest when distances.(cell) > distance ->
      distances.(cell) <- distance;
      relax distances distance (meld (Heap (distance, cell, Empty, Empty)) heap) rest
  | _ :: rest -> relax distances distance heap rest

let[@inline never] explore doors start =
  let distances = Array.make (side * side) max_int and heap = ref (Heap (0, start, Empty, Empty)) in
  while !heap != Empty do
    match !heap with
    | Heap (distance, cell, left, right) -> heap := relax distances (distance + 1) (meld left right) doors.(cell)
    | Empty -> ()
  done;
  distances

let[@inline never] draw doors distances =
  let out = Buffer.create 1024 in
  for cell = 0 to (side * side) - 1 do
    Buffer.add_char out (if List.mem (neighbour cell 1) doors.(cell) then ' ' else '|');
    Buffer.add_string out (string_of_int (distances.(cell) mod 100))
  done;
  Buffer.length out

let[@inline never] solve doors = Array.length (explore doors 0) + draw doors (explore doors side)

let () =
  let total = ref 0 in
  for _ = 1 to int_of_string Sys.argv.(1) do
    total := !total + solve (dig ())
  done;
  Printf.printf "%d\n%!" !total
