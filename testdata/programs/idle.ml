(* Starts as many threads as the argument says, which all wait for ever. So does the main one. *)

let mutex = Mutex.create ()
let never = Condition.create ()
let[@inline never] rest () = Mutex.lock mutex; while true do Condition.wait never mutex done

let () =
  for _ = 1 to int_of_string Sys.argv.(1) do
    ignore (Thread.create rest ())
  done;
  Unix.sleepf 0.2;
  print_endline "ready";
  rest ()
