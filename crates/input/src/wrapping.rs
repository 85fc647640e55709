//! Undoing the compression or the text encoding with which a file was stored.

use std::io::{self, Read};

use crate::blocks::Stream;

/// The most memory that xz may use to decompress. Its largest preset needs 65 MiB.
const MAX_XZ_MEMORY: u64 = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Wrapping {
    Gzip,
    Xz,
    Zstd,
    /// PowerShell's `>` writes this encoding.
    Utf16,
    /// Lines end in a carriage return alone.
    CarriageReturns,
}

impl Wrapping {
    pub(crate) fn of(head: &[u8]) -> Option<Wrapping> {
        match head {
            [0x1f, 0x8b, ..] => Some(Wrapping::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Wrapping::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Some(Wrapping::Zstd)
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Some(Wrapping::Utf16),
            _ if head.contains(&b'\r')
                && !head.contains(&b'\n')
                && head.iter().all(|&byte| byte >= 9) =>
            {
                Some(Wrapping::CarriageReturns)
            }
            _ => None,
        }
    }

    pub(crate) fn remove(self, stream: Stream) -> io::Result<Stream> {
        let named = |name, reader: Stream| Box::new(Decompressed { name, reader });
        Ok(match self {
            Wrapping::Gzip => named("gzip", Box::new(flate2::read::MultiGzDecoder::new(stream))),
            Wrapping::Xz => {
                let decoder = liblzma::stream::Stream::new_stream_decoder(
                    MAX_XZ_MEMORY,
                    liblzma::stream::CONCATENATED,
                )?;
                named("xz", Box::new(liblzma::read::XzDecoder::new_stream(stream, decoder)))
            }
            Wrapping::Zstd => named("zstd", Box::new(zstd::Decoder::new(stream)?)),
            Wrapping::Utf16 => Box::new(
                encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(stream),
            ),
            Wrapping::CarriageReturns => Box::new(NewLines(stream)),
        })
    }
}

/// Names the compression in errors, so that a truncated stream is not taken for the input's end.
struct Decompressed {
    name: &'static str,
    reader: Stream,
}

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            // Neither decoder has a code for this in the errors of its reader.
            _ if ["memory limit", "too much memory"]
                .iter()
                .any(|why| error.to_string().contains(why)) =>
            {
                io::Error::other(format!(
                    "its {0} stream needs more memory to decompress than our limit; \
                     decompress it with `{0} -d{1}` first",
                    self.name,
                    if self.name == "zstd" { " --long=31" } else { "" }
                ))
            }
            _ => io::Error::other(format!(
                "its {} stream is cut or damaged ({error}); copy the file again",
                self.name
            )),
        })
    }
}

/// Turns carriage returns into newlines.
struct NewLines(Stream);

impl Read for NewLines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(count)
    }
}
