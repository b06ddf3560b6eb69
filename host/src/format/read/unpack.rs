//! Undoes compression and character encoding, which the first bytes or `encoding` reveal.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// An input. It fails with `WouldBlock` while it has nothing to give, and gives 0 bytes at its end.
pub type Bytes = Box<dyn Read + Send>;

/// Enough to tell any of the marks apart.
const HEAD: usize = 4;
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
}

impl Text {
    pub fn new(bytes: Bytes, encoding: Option<&'static Encoding>) -> Self {
        Self { bytes, encoding, head: Some(Vec::new()), compressed: false, transcoded: false }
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
        // A short line from a live input must not wait for the next.
        let is_line = |head: &[u8]| matches!(head, [1..=255, .., b'\n'] if head[1] != 0 && str::from_utf8(head).is_ok());
        while head.len() < HEAD && !is_line(head) {
            let mut more = [0; HEAD];
            match self.bytes.read(&mut more[head.len()..])? {
                0 => break,
                count => head.extend(&more[head.len()..][..count]),
            }
        }
        if let Some(kind) = unreadable(head) {
            return Err(io::Error::new(io::ErrorKind::Unsupported, kind));
        }
        let head = self.head.take().unwrap_or_default();
        let rest = std::mem::replace(&mut self.bytes, Box::new(io::empty()));
        let whole = Cursor::new(head.clone()).chain(rest);
        let encoding = match head[..] {
            [0x1f, 0x8b, ..] if !self.compressed => {
                return self.decompress(Box::new(flate2::read::MultiGzDecoder::new(whole)));
            }
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] if !self.compressed => {
                return self.decompress(Box::new(zstd::Decoder::new(whole)?));
            }
            [0xef, 0xbb, 0xbf, ..] => UTF_8,
            [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0] => UTF_16LE,
            [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255] => UTF_16BE,
            _ => self.encoding.unwrap_or(UTF_8),
        };
        self.transcoded = encoding != UTF_8;
        self.bytes =
            if self.transcoded { Box::new(Transcoded::new(whole, encoding)) } else { Box::new(whole) };
        Ok(())
    }

    fn decompress(&mut self, inner: Bytes) -> io::Result<()> {
        (self.bytes, self.head, self.compressed) = (inner, Some(Vec::new()), true);
        self.recognise()
    }
}

/// What is to be done about an input that starts like this, if it is not text.
fn unreadable(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        b"PK\x03\x04" => "it is a ZIP archive or a workbook; unpack it, or save it as CSV",
        [0xd0, 0xcf, 0x11, 0xe0] => "it is a workbook; save it as CSV",
        b"PAR1" => "it is a Parquet file; sources read JSON, CSV and plain lines",
        [b'B', b'Z', b'h', b'1'..=b'9'] | [0xfd, b'7', b'z', b'X'] | [0x04, 0x22, 0x4d, 0x18] => {
            "it is compressed with bzip2, xz or lz4; unpack it, or compress it with gzip or zstd"
        }
        [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] => "it is UTF-32; save it as UTF-8",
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
