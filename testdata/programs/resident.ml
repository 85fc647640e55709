(* Holds 200 MB in the OCaml heap, and 350 MB in Bigarrays and a C stub. The argument is the
   percentage of that to make. *)

external fill_cache : int -> unit = "resident_fill_cache"

let megabytes n = n * 10_000 * int_of_string Sys.argv.(1)

let[@inline never] build_index bytes =
  let index = ref [] in
  for i = 1 to bytes / 48 do
    index := (i, i) :: !index
  done;
  !index

(* Plain OCaml code is the first to touch these two, and both come from malloc. *)
let[@inline never] load_text bytes =
  let text = Bytes.create bytes in
  for i = 0 to (bytes / 1000) - 1 do
    Bytes.set text (i * 1000) 'x'
  done;
  text

let[@inline never] load_matrix bytes =
  let matrix = Bigarray.(Array1.create float64 c_layout (bytes / 8)) in
  for i = 0 to (bytes / 800) - 1 do
    matrix.{i * 100} <- matrix.{i * 100} +. 1.
  done;
  matrix

let[@inline never] warm_cache bytes =
  fill_cache bytes;
  bytes

let () =
  let index = build_index (megabytes 120) in
  let text = load_text (megabytes 80) in
  let matrices = List.init 5 (fun _ -> load_matrix (megabytes 50)) in
  ignore (Sys.opaque_identity (index, text, matrices, warm_cache (megabytes 100)))
