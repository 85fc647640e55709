//! A frame: `ADDRESS [SYMBOL[+0xOFFSET]] [(BINARY)]`.

use events::ChainFrame;
use memchr::memmem;

use crate::tokens::{hexadecimal, tokens};

pub(super) fn parse(text: &[u8]) -> Option<ChainFrame> {
    let first = tokens(text).next()?;
    let address = hexadecimal(first.text.strip_prefix(b"0x").unwrap_or(first.text))?;
    let rest = &text[first.end()..];
    // Register dumps follow a frame on the same line.
    let rest = memmem::find(rest, b" ABI:").map_or(rest, |registers| &rest[..registers]);
    let (symbol, binary) = split_binary(rest.trim_ascii_end());
    let (symbol, offset) = split_offset(symbol.trim_ascii());
    let binary = split_offset(binary).0;
    let binary = binary.strip_suffix(b" (deleted)").unwrap_or(binary);
    let is_inlined = binary == b"inlined";
    let is_known = |name: &&[u8]| !matches!(*name, b"[unknown]" | b"unknown" | b"inlined");
    let symbol = if symbol == b"[unknown]" { String::new() } else { symbol_text(symbol) };
    let binary = Some(binary).filter(is_known).unwrap_or_default();
    let is_kernel = is_kernel(address, &symbol, binary);
    Some(ChainFrame { address, symbol, offset, binary: binary.to_vec(), is_inlined, is_kernel })
}

/// Whether the frame has something that perf prints, and that a listing of another kind would not.
/// `is_aligned` says that its address ends in the column where perf's do.
pub(super) fn is_typical(frame: &ChainFrame, text: &[u8], is_aligned: bool) -> bool {
    let is_padded_with_zeros = matches!(text.trim_ascii_start(), [b'0', next, ..] if *next != b' ');
    let names_binary = matches!(frame.binary[..], [b'/' | b'[', ..]) || frame.is_inlined;
    names_binary || frame.offset.is_some() || is_aligned && !is_padded_with_zeros
}

/// Without a binary, a frame of the kernel shows by its address.
fn is_kernel(address: u64, symbol: &str, binary: &[u8]) -> bool {
    let name = binary.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let is_named = !symbol.is_empty() || !binary.is_empty();
    name.starts_with(b"[kernel")
        || name.starts_with(b"vmlinux")
        || memmem::find(name, b".ko").is_some_and(|at| matches!(name[at + 3..], [] | [b'.', ..]))
        || (is_named && address >> 48 == 0xFFFF && name != b"[vsyscall]")
}

/// Splits off the last parenthesis. Both symbols and paths can hold others.
fn split_binary(text: &[u8]) -> (&[u8], &[u8]) {
    let Some(inside) = text.strip_suffix(b")") else { return (text, &[]) };
    let mut depth = 1;
    let balanced = || {
        inside.iter().rposition(|&byte| {
            depth += i32::from(byte == b')') - i32::from(byte == b'(');
            depth == 0
        })
    };
    let open = memmem::rfind(inside, b" (/").map(|space| space + 1).or_else(balanced);
    match open.filter(|&open| inside[..open].last().is_some_and(u8::is_ascii_whitespace)) {
        Some(open) => (&inside[..open], &inside[open + 1..]),
        None => (text, &[]),
    }
}

fn split_offset(text: &[u8]) -> (&[u8], Option<u64>) {
    let offset =
        memmem::rfind(text, b"+0x").and_then(|at| Some((at, hexadecimal(&text[at + 3..])?)));
    offset.map_or((text, None), |(at, offset)| (&text[..at], Some(offset)))
}

/// perf's demangler takes the `$ad` of `Map$add` for an escape and prints the byte 0xAD.
pub(crate) fn symbol_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            match byte {
                0xA0.. => text.push_str(&format!(".{byte:02x}")),
                _ => text.push(char::REPLACEMENT_CHARACTER),
            }
        }
    }
    text
}
