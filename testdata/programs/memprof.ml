(* Two functions allocate 320 MB each, the second while Gc.Memprof samples very often. *)

let[@inline never] plain n = for i = 1 to n do ignore (Sys.opaque_identity (n, i, i)) done
let[@inline never] watched n = for i = 1 to n do ignore (Sys.opaque_identity (n, i, i)) done

let () =
  plain 10_000_000;
  ignore (Gc.Memprof.start ~sampling_rate:0.01 ~callstack_size:0 Gc.Memprof.null_tracker);
  watched 10_000_000;
  Gc.Memprof.stop ()
