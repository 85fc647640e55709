(* Two threads each take a mutex and then wait for the other's. Each first prints its call stack. With
   the line that defines [spawn] and [join] changed, they are domains. *)

let spawn, join = ((fun f -> Thread.create f ()), Thread.join)
let first = Mutex.create ()
let second = Mutex.create ()
let printing = Mutex.create ()
let ready = Atomic.make 0

let[@inline never] take name mutex =
  let stack = Printexc.raw_backtrace_to_string (Printexc.get_callstack 100) in
  Mutex.lock printing;
  Printf.printf "stack %s\n%s%!" name stack;
  Mutex.unlock printing;
  Mutex.lock mutex;
  1

let[@inline] transfer name held wanted =
  Mutex.lock held;
  Atomic.incr ready;
  while Atomic.get ready < 2 do Unix.sleepf 0.001 done;
  1 + take name wanted

let[@inline never] rec deposit depth =
  if depth = 0 then 1 + transfer "deposit" first second else 1 + deposit (depth - 1)

let[@inline never] withdraw () = List.iter (fun _ -> ignore (transfer "withdraw" second first)) [ 1; 2 ]

let () =
  let one = spawn (fun () -> ignore (deposit 3)) in
  let other = spawn withdraw in
  join one;
  join other
