(* Two functions allocate 320 MB each, in turns, and each has a minor heap of its own size. *)

let[@inline never] in_small n = for i = 1 to n do ignore (Sys.opaque_identity (n, i, i)) done
let[@inline never] in_large n = for i = 1 to n do ignore (Sys.opaque_identity (n, i, i)) done
let resize words = Gc.set { (Gc.get ()) with minor_heap_size = words }

let () =
  for _ = 1 to 50 do
    resize 262_144;
    in_small 200_000;
    resize 1_048_576;
    in_large 200_000
  done
