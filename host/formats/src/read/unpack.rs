//! Decompresses the input, whose first bytes identify the compression, and converts it to UTF-8.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::bufread::GzDecoder;

use super::cursor::zeros;

/// An input. It fails with `WouldBlock` while it has nothing to give, and gives 0 bytes at its end.
pub type Bytes = Box<dyn Read + Send>;

const CHUNK: usize = 32 << 10;
/// Stands for bytes that the encoding does not allow. It is not UTF-8, so only its record is bad.
const INVALID: u8 = 0xff;

/// The UTF-8 text of an input, with any byte-order mark still at its start.
pub struct Text {
    bytes: Bytes,
    encoding: Option<&'static Encoding>,
    /// The first bytes, until there are enough to say what the input is.
    head: Option<Vec<u8>>,
    compressed: bool,
    transcoded: bool,
    /// Whether it is no text, so that it is only decompressed.
    is_binary: bool,
}

impl Text {
    pub fn new(bytes: Bytes, encoding: Option<&'static Encoding>) -> Self {
        Self {
            bytes,
            encoding,
            head: Some(Vec::new()),
            compressed: false,
            transcoded: false,
            is_binary: false,
        }
    }

    /// The bytes of a binary format.
    pub fn binary(bytes: Bytes) -> Self {
        Self { is_binary: true, ..Self::new(bytes, None) }
    }

    /// Text that is known to need no unpacking.
    pub fn plain(bytes: Bytes) -> Self {
        Self { head: None, ..Self::new(bytes, None) }
    }

    /// Whether an offset in the text is the same offset in the input.
    pub fn is_plain(&self) -> bool {
        !self.compressed && !self.transcoded
    }

    pub fn is_compressed(&self) -> bool {
        self.compressed
    }

    /// Looks at the first bytes, and puts the layer that they call for on top of the input.
    fn recognise(&mut self) -> io::Result<()> {
        let Some(head) = &mut self.head else { return Ok(()) };
        let is_enough = |head: &[u8]| match head {
            [first, ..] if self.is_binary && ![0x1f, 0x28].contains(first) => true,
            // A short line from a live input must not wait for the next.
            [1..0x80, b'\n'] => self.encoding.is_none(),
            [1..0x80, 1..0x80, b'\n'] => true,
            [b'P', b'A', b'R', b'1', ..] | [b'B', b'Z', b'h', ..] => {
                head.len() >= 10 || head.ends_with(b"\n")
            }
            _ => head.len() >= 4,
        };
        let mut byte = [0];
        while !is_enough(head) && self.bytes.read(&mut byte)? > 0 {
            head.extend(byte);
        }
        if let Some(kind) = unreadable(head, self.encoding.is_some()).filter(|_| !self.is_binary) {
            return Err(io::Error::new(io::ErrorKind::Unsupported, kind));
        }
        let head = self.head.take().unwrap_or_default();
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        let whole: Bytes = Box::new(Cursor::new(head.clone()).chain(rest));
        match head[..] {
            [0x1f, 0x8b, ..] if !self.compressed => {
                return self
                    .decompress(Box::new(Gzip(GzDecoder::new(BufReader::with_capacity(CHUNK, whole)))));
            }
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] if !self.compressed => {
                return self.decompress(Box::new(zstd::Decoder::new(whole)?));
            }
            _ => {}
        }
        let marked = Encoding::for_bom(&head).filter(|_| !self.is_binary).map(|(encoding, _)| encoding);
        let encoding = marked.or(self.encoding).filter(|&encoding| encoding != UTF_8);
        self.transcoded = encoding.is_some();
        self.bytes = match encoding {
            Some(encoding) => Box::new(Transcoded::new(whole, encoding)),
            None => whole,
        };
        Ok(())
    }

    fn decompress(&mut self, inner: Bytes) -> io::Result<()> {
        self.bytes = inner;
        self.head = Some(Vec::new());
        self.compressed = true;
        self.recognise()
    }
}

/// `bytes` without their gzip or zstd, if they have either.
pub fn decompressed(bytes: Bytes) -> impl Read {
    Text::binary(bytes)
}

/// What is to be done about an input that starts like this, if it is not text that can be read.
fn unreadable(head: &[u8], has_encoding: bool) -> Option<&'static str> {
    Some(match head {
        b"PK\x03\x04" => "it is a ZIP archive or a workbook; unpack it, or save it as CSV",
        [0xd0, 0xcf, 0x11, 0xe0] => "it is a workbook; save it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            "it is a Parquet file, which a `file` source reads with `format = \"parquet\"`, unless it is packed"
        }
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y']
        | [0xfd, b'7', b'z', b'X']
        | [0x04, 0x22, 0x4d, 0x18] => {
            "it is compressed with bzip2, xz or lz4; unpack it, or compress it with gzip or zstd"
        }
        [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => "it is UTF-32; save it as UTF-8",
        // Such bytes would pass for UTF-8.
        [1..=255, 0, 1..=255, 0] | [0, 1..=255, 0, 1..=255] if !has_encoding => {
            "every other byte is zero; if it is UTF-16, set `encoding` to \"utf-16le\" or \"utf-16be\""
        }
        _ => return None,
    })
}

impl Read for Text {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.recognise().and_then(|()| self.bytes.read(out)).map_err(|error| {
            let passed_on = matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Unsupported)
                || error.raw_os_error().is_some();
            if self.compressed && !passed_on {
                io::Error::other(format!("its compressed data is damaged or cut short ({error})"))
            } else {
                error
            }
        })
    }
}

/// The members of a gzip file. Tapes and block devices pad them with zero bytes, which `gzip` passes over.
struct Gzip(GzDecoder<BufReader<Bytes>>);

impl Read for Gzip {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(out)?;
            if count > 0 || out.is_empty() {
                return Ok(count);
            }
            let input = self.0.get_mut();
            match input.fill_buf()? {
                [] => return Ok(0),
                padding @ [0, ..] => {
                    let count = zeros(padding);
                    input.consume(count);
                }
                _ => {
                    let input = std::mem::replace(input, BufReader::with_capacity(0, Box::new(io::empty())));
                    self.0.reset(input);
                }
            }
        }
    }
}

/// Text in another encoding. `encoding_rs_io` would turn bad bytes into a valid character, in silence.
struct Transcoded<R> {
    input: BufReader<R>,
    /// `None` after the end.
    decoder: Option<Decoder>,
    ready: Cursor<Vec<u8>>,
}

impl<R: Read> Transcoded<R> {
    fn new(input: R, encoding: &'static Encoding) -> Self {
        let decoder = Some(encoding.new_decoder_without_bom_handling());
        Self { input: BufReader::with_capacity(CHUNK, input), decoder, ready: Cursor::default() }
    }
}

impl<R: Read> Read for Transcoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.ready.read(out)?;
            let Some(decoder) = self.decoder.as_mut().filter(|_| count == 0) else { return Ok(count) };
            let input = self.input.fill_buf()?;
            let is_last = input.is_empty();
            let mut text = [0; 4096];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut text, is_last);
            self.input.consume(read);
            self.ready.set_position(0);
            text[..written].clone_into(self.ready.get_mut());
            match result {
                DecoderResult::Malformed(..) => self.ready.get_mut().push(INVALID),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
        }
    }
}
