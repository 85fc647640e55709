(* Three rounds of [a], a pause of 0.3 s, and [b]: a timeline that is known in advance. *)
let[@inline never] spin n = let s = ref 0. in for i = 1 to n do s := !s +. sqrt (float i) done; !s
let[@inline never] a () = spin 40_000_000 +. 1.
let[@inline never] b () = spin 40_000_000 +. 2.
let () = for _ = 1 to 3 do ignore (a ()); Unix.sleepf 0.3; ignore (b ()) done
