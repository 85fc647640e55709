(* A first-order program: it generates arithmetic as text, then scans, parses,
   simplifies and evaluates it. The argument is the number of rounds. *)

type token = Number of int | Plus | Times | Open | Close
type expr = Const of int | Add of expr * expr | Mul of expr * expr

let seed = ref 1
let[@inline never] random bound = seed := ((!seed * 1103515245) + 12345) land 0x3FFFFFFF; (!seed lsr 8) mod bound

let rec generate out depth =
  if depth = 0 then Buffer.add_string out (string_of_int (random 1000))
  else begin
    Buffer.add_char out '(';
    generate out (depth - 1);
    Buffer.add_char out (if random 2 = 0 then '+' else '*');
    generate out (depth - 1);
    Buffer.add_char out ')'
  end

let[@inline never] make_source depth =
  let out = Buffer.create 16 in
  generate out depth;
  Buffer.contents out

let[@inline never] scan_number text position =
  let value = ref 0 in
  while !position < String.length text && text.[!position] >= '0' do
    value := (!value * 10) + Char.code text.[!position] - 48;
    incr position
  done;
  Number !value

let[@inline never] scan text =
  let tokens = ref [] and position = ref 0 in
  while !position < String.length text do
    let token =
      match text.[!position] with
      | '+' -> incr position; Plus
      | '*' -> incr position; Times
      | '(' -> incr position; Open
      | ')' -> incr position; Close
      | _ -> scan_number text position
    in
    tokens := token :: !tokens
  done;
  List.rev !tokens

let rec parse = function
  | Number n :: rest -> (Const n, rest)
  | Open :: rest ->
      let left, rest = parse rest in
      let right, after = parse (List.tl rest) in
      ((if List.hd rest == Plus then Add (left, right) else Mul (left, right)), List.tl after)
  | _ -> failwith "syntax"

let rec gcd a b = if b = 0 then a else gcd b (a mod b)

let rec simplify = function
  | Add (Const a, Const b) -> let g = 1 + gcd a b in Mul (Const g, Const ((a + b) / g))
  | Add (a, b) -> Add (simplify a, simplify b)
  | Mul (a, b) -> Mul (simplify a, simplify b)
  | e -> e

let[@inline never] power base =
  let acc = ref 1 in
  for _ = 1 to 12 do acc := !acc * base mod 65521 done;
  !acc

let rec evaluate = function
  | Const n -> power n
  | Add (a, b) -> evaluate a + evaluate b
  | Mul (a, b) -> evaluate a * evaluate b mod 65521

let[@inline never] front_end text = fst (parse (scan text))
let[@inline never] back_end expr = 1 + evaluate (simplify expr)

let[@inline never] main rounds =
  let total = ref 0 in
  for _ = 1 to rounds do
    total := !total + back_end (front_end (make_source 13))
  done;
  Printf.printf "%d\n" !total

let () = main (int_of_string Sys.argv.(1)); flush stdout
