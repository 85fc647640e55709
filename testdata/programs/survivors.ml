(* Keeps a known number of bytes from each of several functions, and none from others. The arguments
   are the megabytes to keep, and any of "compact" and "forever". It prints each function's bytes, and
   last what the runtime says is alive. With the line that defines [both] changed, it uses two domains. *)

let both f g = f (); g ()
let megabytes = int_of_string Sys.argv.(1)
let has option = Array.mem option Sys.argv
let rounds = 100
let small = ref []
let large = ref []
let strings = ref []

(* Each pair and its cell take 48 bytes. *)
let[@inline never] keep_small bytes = for i = 1 to bytes / 48 do small := (i, i) :: !small done

(* These go straight to the major heap. *)
let[@inline never] keep_large bytes = for _ = 1 to bytes / 8032 do large := Array.make 1000 0 :: !large done

(* C allocates these. *)
let[@inline never] keep_strings bytes = for _ = 1 to bytes / 232 do strings := Bytes.create 199 :: !strings done

let[@inline never] die_young bytes = for i = 1 to bytes / 24 do ignore (Sys.opaque_identity (i, i)) done

let[@inline never] die_old bytes =
  let list = ref [] in
  for i = 1 to bytes / 24 do list := i :: !list done;
  Gc.minor ();
  ignore (Sys.opaque_identity !list)

let[@inline never] die_large bytes = for _ = 1 to bytes / 8008 do ignore (Sys.opaque_identity (Array.make 1000 0)) done

let () =
  let share percent = megabytes * 10_000 * percent / rounds in
  let repeat work () =
    for round = 1 to rounds do
      work ();
      if has "compact" && round mod 40 = 0 then Gc.compact ()
    done
  in
  both
    (repeat (fun () -> keep_small (share 50); die_young (share 200); keep_strings (share 20)))
    (repeat (fun () -> keep_large (share 30); die_old (share 60); die_large (share 40)));
  Gc.full_major ();
  Printf.printf "Survivors.keep_small %d\nSurvivors.keep_large %d\nSurvivors.keep_strings %d\nlive %d\n%!"
    (48 * List.length !small) (8032 * List.length !large) (232 * List.length !strings)
    (8 * (Gc.stat ()).live_words);
  while has "forever" do die_young 1_000_000 done
