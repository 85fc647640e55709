//! Calls, tail calls and the procedure linkage table.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::{ends_raise, instructions, jump_table};
use crate::names::is_compiled_symbol;
use crate::{Call, Callee, Exits, Function, Image};

const DIRECT_CALL: u8 = 0xe8;
const LONGEST_CALL: u64 = 8;

pub(crate) fn call_before(image: &Image, return_address: u64) -> Option<Call> {
    if let Some([DIRECT_CALL, displacement @ ..]) = image.elf.read_before::<5>(return_address) {
        let target = return_address.wrapping_add_signed(i32::from_le_bytes(displacement).into());
        if image.is_code(target) {
            let primitive = primitive(image, return_address, target);
            return Some(Call { callee: through_plt(image, target), primitive });
        }
    }
    // Longest first: the last bytes of a displacement can read as a short call.
    let callee = (2..=LONGEST_CALL).rev().find_map(|length| {
        let call =
            instructions(image, return_address.checked_sub(length)?, return_address).next()?;
        (call.is_call_near_indirect() && call.next_ip() == return_address)
            .then(|| indirect_target(image, &call))
    })?;
    Some(Call { callee, primitive: None })
}

/// The C function whose address OCaml code loads into `rax` just before it calls `caml_c_call`.
fn primitive(image: &Image, return_address: u64, target: u64) -> Option<Callee> {
    let call = return_address - 5;
    let [0x48, opcode, operands, value @ ..] = image.elf.read_before::<7>(call)? else {
        return None;
    };
    let value = i64::from(i32::from_le_bytes(value));
    let loaded = match (opcode, operands) {
        (0x8d, 0x05) => Callee::Direct(call.wrapping_add_signed(value)),
        (0xc7, 0xc0) => Callee::Direct(value as u64),
        (0x8b, 0x05) => bound_to(image, call.wrapping_add_signed(value)),
        _ => return None,
    };
    let is_c = |address| image.function_at(address).is_some_and(|f| !image.is_ocaml(f));
    let loads_c = match loaded {
        Callee::Direct(address) => image.is_code(address) && is_c(address),
        other => other == Callee::Foreign,
    };
    (loads_c && image.descriptor(return_address).is_some() && is_c(target)).then(|| match loaded {
        Callee::Direct(address) => through_plt(image, address),
        other => other,
    })
}

fn indirect_target(image: &Image, instruction: &Instruction) -> Callee {
    if instruction.is_ip_rel_memory_operand() {
        bound_to(image, instruction.ip_rel_memory_address())
    } else {
        Callee::Indirect
    }
}

fn bound_to(image: &Image, slot: u64) -> Callee {
    match image.elf.relocations().binding_at(slot) {
        Some(binding) => match binding.definition {
            Some(address) => Callee::Direct(address),
            // OCaml code elsewhere can tail-call a closure of this image.
            None if is_compiled_symbol(image.elf.name_at(binding.name)) => Callee::Indirect,
            None => Callee::Foreign,
        },
        None => Callee::Indirect,
    }
}

/// The slot that the code at `address` jumps through, if that is all it does.
fn jump_slot(image: &Image, address: u64) -> Option<u64> {
    const END_BRANCH: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    let code = image.elf.read_from(address);
    let rest = code.strip_prefix(END_BRANCH).unwrap_or(code);
    let rest = rest.strip_prefix(&[0xf2]).unwrap_or(rest).strip_prefix(&[0xff, 0x25])?;
    let next = address + (code.len() - rest.len()) as u64 + 4;
    Some(next.wrapping_add_signed(i32::from_le_bytes(*rest.first_chunk()?).into()))
}

pub(super) fn through_plt(image: &Image, target: u64) -> Callee {
    match plt_entry(image, target) {
        Some((_, slot)) => bound_to(image, slot),
        None => Callee::Direct(target),
    }
}

/// The entry of a procedure linkage table around `address`, and its slot.
pub(crate) fn plt_entry(image: &Image, address: u64) -> Option<(Function, u64)> {
    if !image.elf.is_plt(address) {
        return None;
    }
    // Entries have 16 bytes, or 8 in `.plt.got`.
    [8, 16].into_iter().find_map(|size| {
        let start = address - address % size;
        let slot = jump_slot(image, start)?;
        let is_short = jump_slot(image, start + 8).is_some() || !start.is_multiple_of(16);
        let function = Function { start, end: start + if is_short { 8 } else { 16 } };
        function.contains(address).then_some((function, slot))
    })
}

pub(crate) fn exits(image: &Image, function: Function) -> Exits {
    let mut exits = Exits::default();
    for instruction in instructions(image, function.start, function.end) {
        match instruction.flow_control() {
            FlowControl::Call | FlowControl::IndirectCall
                if instruction.mnemonic() == Mnemonic::Call =>
            {
                exits.calls.push(instruction.next_ip());
            }
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                let target = instruction.near_branch_target();
                if !function.contains(target) {
                    exits.tail_calls.push(through_plt(image, target));
                }
            }
            FlowControl::IndirectBranch => {
                if jump_table(image, &instruction).is_none() && !ends_raise(image, &instruction) {
                    exits.tail_calls.push(indirect_target(image, &instruction));
                }
            }
            _ => exits.addresses.extend(loaded_address(image, &instruction)),
        }
    }
    exits.tail_calls.dedup();
    exits
}

/// The first call or tail call in the straight-line code from `address` on.
pub(crate) fn next_call(
    image: &Image,
    function: Function,
    address: u64,
) -> Option<(Callee, Option<u64>)> {
    let continues = |i: &Instruction| {
        matches!(i.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
    };
    let exit =
        instructions(image, address, function.end).find(|instruction| !continues(instruction))?;
    let target = exit.near_branch_target();
    match exit.flow_control() {
        FlowControl::Call => Some((through_plt(image, target), Some(exit.next_ip()))),
        FlowControl::UnconditionalBranch if !function.contains(target) => {
            Some((through_plt(image, target), None))
        }
        _ => None,
    }
}

fn loaded_address(image: &Image, instruction: &Instruction) -> Option<u64> {
    let is_relative = instruction.memory_base() == Register::RIP;
    match (instruction.mnemonic(), instruction.op1_kind()) {
        (Mnemonic::Lea, _) if is_relative => Some(instruction.ip_rel_memory_address()),
        (Mnemonic::Mov, OpKind::Memory) if is_relative => {
            image.elf.relocations().binding_at(instruction.ip_rel_memory_address())?.definition
        }
        // In a position-dependent executable the linker turns the load into a constant.
        (Mnemonic::Mov, OpKind::Immediate32to64 | OpKind::Immediate64) => {
            Some(instruction.immediate(1))
                .filter(|&at| at > 0xFFFF && !image.elf.read_from(at).is_empty())
        }
        _ => None,
    }
}
