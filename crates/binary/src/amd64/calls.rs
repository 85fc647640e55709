//! Calls, tail calls and the procedure linkage table.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode::{ends_raise, instructions, jump_table};
use crate::call::{Call, Callee, Exits};
use crate::image::Image;
use crate::symbols::Function;

const DIRECT_CALL: u8 = 0xe8;
const LONGEST_CALL: u64 = 8;

pub(super) fn call_before(image: &Image, return_address: u64) -> Option<Call> {
    if let Some([DIRECT_CALL, displacement @ ..]) = image.elf.read_before::<5>(return_address) {
        let target = return_address.wrapping_add_signed(i32::from_le_bytes(displacement).into());
        if image.is_code(target) {
            return Some(image.direct_call(
                return_address,
                target,
                loaded_before(image, return_address - 5),
            ));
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

/// What the instruction that ends at `call` loads into `rax`, as OCaml code does for `caml_c_call`.
fn loaded_before(image: &Image, call: u64) -> Option<Callee> {
    let [0x48, opcode, operands, value @ ..] = image.elf.read_before::<7>(call)? else {
        return None;
    };
    let value = i64::from(i32::from_le_bytes(value));
    match (opcode, operands) {
        (0x8d, 0x05) => Some(Callee::Direct(call.wrapping_add_signed(value))),
        (0xc7, 0xc0) => Some(Callee::Direct(value as u64)),
        (0x8b, 0x05) => Some(image.bound_to(call.wrapping_add_signed(value))),
        _ => None,
    }
}

fn indirect_target(image: &Image, instruction: &Instruction) -> Callee {
    if instruction.is_ip_rel_memory_operand() {
        image.bound_to(instruction.ip_rel_memory_address())
    } else {
        Callee::Indirect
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

/// The entry of a procedure linkage table around `address`, and its slot.
pub(super) fn plt_entry(image: &Image, address: u64) -> Option<(Function, u64)> {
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

pub(super) fn exits(image: &Image, function: Function) -> Exits {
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
                    exits.tail_calls.push(image.through_plt(target));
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
pub(super) fn next_call(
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
        FlowControl::Call => Some((image.through_plt(target), Some(exit.next_ip()))),
        FlowControl::UnconditionalBranch if !function.contains(target) => {
            Some((image.through_plt(target), None))
        }
        _ => None,
    }
}

pub(super) fn loaded_address(image: &Image, instruction: &Instruction) -> Option<u64> {
    let is_relative = instruction.memory_base() == Register::RIP;
    match (instruction.mnemonic(), instruction.op1_kind()) {
        (Mnemonic::Lea, _) if is_relative => Some(instruction.ip_rel_memory_address()),
        (Mnemonic::Mov, OpKind::Memory) if is_relative => {
            image.elf.relocations().binding_at(instruction.ip_rel_memory_address())?.definition
        }
        // In a position-dependent executable the linker turns the load into a constant.
        (Mnemonic::Mov, OpKind::Immediate32to64 | OpKind::Immediate64) => {
            Some(instruction.immediate(1)).filter(|&at| super::references::is_address(image, at))
        }
        _ => None,
    }
}
