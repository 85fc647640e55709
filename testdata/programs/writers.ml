(* Two callers of Unix.write in turn, whose buffer is larger than perf's copy of the stack. *)

let null = Unix.openfile "/dev/null" [ O_WRONLY ] 0
let block = Bytes.create 2000
let[@inline never] first () = for _ = 1 to 1_000_000 do ignore (Unix.write null block 0 2000) done
let[@inline never] second () = for _ = 1 to 3_000_000 do ignore (Unix.write null block 0 2000) done

let () =
  first ();
  second ()
