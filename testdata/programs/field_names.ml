(* Prints the unit, index and name of each field that the .cmi files in a directory give a module. *)

let name : Types.signature_item -> Ident.t option = function
  | Sig_value (_, { val_kind = Val_prim _; _ }, _) -> None
  | Sig_value (id, _, _) | Sig_typext (id, _, _, _) | Sig_class (id, _, _, _) -> Some id
  | Sig_module (id, Mp_present, _, _, _) -> Some id
  | _ -> None

let () =
  Sys.readdir Sys.argv.(1)
  |> Array.iter (fun file ->
         if Filename.check_suffix file ".cmi" then
           let cmi = Cmi_format.read_cmi (Filename.concat Sys.argv.(1) file) in
           List.filter_map name cmi.cmi_sign
           |> List.iteri (fun index id -> Printf.printf "%s %d %s\n" cmi.cmi_name index (Ident.name id)))
