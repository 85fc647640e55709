(* Top-level values of each form, whose names a heap's snapshot must find or must not guess. *)

let sessions : (int, string) Hashtbl.t = Hashtbl.create 16
let alias = sessions
let first, second = (ref [], ref [])
let number, after_a_constant = (1, ref [])
let chosen = if Array.length Sys.argv > 5 then ref [ Bytes.empty ] else ref []

module Inner = struct
  let queue = Queue.create ()
end

(* These two hold the same blocks, so neither holds them alone. *)
let left = ref []
let right = ref []
let hooks : (unit -> int) list ref = ref []
let slices = ref []
let[@inline never] watch context = hooks := (fun () -> Array.length context) :: !hooks

let () =
  for key = 1 to 10_000 do
    Hashtbl.replace sessions key (Printf.sprintf "secret %d" key);
    Queue.push (float key) Inner.queue
  done;
  first := [ Bytes.create 10_000 ];
  second := [ Bytes.create 20_000 ];
  after_a_constant := [ Bytes.create 30_000 ];
  chosen := [ Bytes.create 40_000 ];
  let shared = Bytes.create 500_000 in
  left := [ shared ];
  right := [ shared ];
  for _ = 1 to 100 do watch (Array.make 200 0) done;
  let whole = Bigarray.(Array1.create char c_layout 8_000_000) in
  Bigarray.Array1.fill whole 'x';
  slices := [ Bigarray.Array1.sub whole 0 10; Bigarray.Array1.sub whole 100 10 ]
