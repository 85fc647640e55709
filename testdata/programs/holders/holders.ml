(* Holds data by every kind of root, prints what the runtime says is alive, and waits for a line. The
   argument is a plugin to load. *)

let[@inline never] in_thread () =
  let text = Bytes.create 200_000 in
  Unix.sleep 1000;
  ignore (Sys.opaque_identity text)

let key = ref (ref 0)
let weak = Weak.create 2

module Table = Ephemeron.K1.Make (struct
  type t = int ref
  let equal = ( == )
  let hash = ( ! )
end)

let ephemerons = ref []

let[@inline never] set_up () =
  ignore (Thread.create in_thread ());
  Dynlink.loadfile Sys.argv.(1);
  Callback.register "kept by C" (Bytes.create 70_000);
  (* The first entry's data is the second one's key. The third has a key that dies. *)
  let table = Table.create 3 and inner = ref (Random.int 1 + 1) in
  key := ref (Random.int 1);
  Table.replace table !key (inner, Bytes.create 80_000);
  Table.replace table inner (inner, Bytes.create 90_000);
  Table.replace table (ref (Random.int 1 + 2)) (inner, Bytes.create 1_000_000);
  ephemerons := [ table ];
  Weak.set weak 0 (Some (Bytes.create 1_000_000));
  let text = Bytes.create 50_000 in
  Gc.finalise (fun _ -> ignore (Sys.opaque_identity text)) !key;
  Gc.finalise_last (fun () -> ignore (Sys.opaque_identity text)) !key;
  Unix.sleepf 0.2;
  (* This one is the last to have run, and is gone. *)
  Thread.join (Thread.create ignore ())

let[@inline never] main () =
  let rec even n = n = 0 || odd (n - Array.length Sys.argv) and odd n = n <> 0 && even (n - 1) || n = Random.bits () in
  let local = (Bytes.create 400_000, Sys.opaque_identity odd) and buffer = Bytes.create 1 in
  set_up ();
  Printf.printf "sessions %d\n" (8 * Obj.reachable_words (Obj.repr Store.sessions));
  for _ = 1 to 3 do Gc.full_major () done;
  Printf.printf "live %d\n%!" (8 * (Gc.stat ()).live_words);
  ignore (Unix.read Unix.stdin buffer 0 1);
  for key = 1 to 1000 do Hashtbl.replace Store.sessions (-key) (String.make 1000 'x') done;
  Printf.printf "sessions %d\n%!" (8 * Obj.reachable_words (Obj.repr Store.sessions));
  ignore (Unix.read Unix.stdin buffer 0 1);
  ignore (Sys.opaque_identity (local, buffer))

let () = main ()
