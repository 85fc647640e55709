(* Sends counting words to a child in blocking calls of many megabytes, through the channel that the
   argument names. Both go on after a short count. The child prints whether every word was right. *)

external send : Unix.file_descr -> unit = "stream_send"
external receive : Unix.file_descr -> bool -> bool = "stream_receive"

let () =
  let is_socket = Sys.argv.(1) = "socket" in
  let reading, writing = if is_socket then Unix.socketpair PF_UNIX SOCK_STREAM 0 else Unix.pipe () in
  if Unix.fork () = 0 then (
    Unix.close writing;
    print_endline (if receive reading is_socket then "intact" else "damaged"))
  else (
    send writing;
    Unix.close writing;
    ignore (Unix.wait ()))
