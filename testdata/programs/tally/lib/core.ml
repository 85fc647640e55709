(* Nearly all of its time is in Re and Yojson. Re has a lib/core.ml too. *)

let pattern () = Re.compile (Re.Pcre.re "([a-z]+)-([0-9]+)$")
let compiled = pattern ()

let[@inline never] kind name =
  let found = Re.exec compiled name in
  String.length (Re.Group.get found 1)

let[@inline never] count line =
  let item = Yojson.Safe.from_string line in
  1 + kind Yojson.Safe.Util.(to_string (member "name" item))
