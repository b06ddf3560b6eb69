//! Avro's object container files: a header with the schema, and then compressed blocks of datums.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use wasmill_core::batch::Row;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::message::{counted, excerpt};
use wasmill_core::sink::split_records;

use super::Schema;
use crate::read::cursor::Cursor;
use crate::read::{Decoder, Emit, Layout, Message, Sample};
use crate::schema::{Datums, Definition, decode_message};
use crate::values::{put_signed, take_signed};
use crate::write::{Encoder, FileEncoder};

const MAGIC: &[u8] = b"Obj\x01";
const SCHEMA_KEY: &[u8] = b"avro.schema";
const CODEC_KEY: &[u8] = b"avro.codec";
/// The largest block that is read, packed or not. It also bounds the number of its datums, which may be empty.
const MAX_BLOCK_BYTES: usize = 4 * MAX_RECORD_BYTES;
/// A block that is written ends at about this size.
const BLOCK_BYTES: usize = 256 << 10;
/// A schema is never freed, so a process takes only so many from its inputs.
const MAX_SCHEMAS: usize = 10_000;

/// The bytes that end a file's header and each of its blocks.
type Sync = [u8; 16];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Header {
    schema: String,
    codec: Codec,
    sync: Sync,
}

/// Where a reader is in a container. Checkpoints store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    header: Option<Header>,
    /// How many datums were taken of the block at the cursor. A block is taken only after its last one.
    pub(crate) taken: u64,
}

#[derive(Default)]
pub struct Reader {
    schema: Option<Arc<Schema>>,
    /// The datums of the block at the cursor, and where the next one starts.
    block: Option<(Vec<u8>, usize)>,
}

/// Takes a length, and that many bytes.
fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_signed(input)?.try_into().ok()?;
    input.split_off(..length)
}

impl Header {
    /// Takes the header, unless `input` has only a part of it.
    fn take(input: &mut &[u8]) -> Result<Option<Self>> {
        let is_container = input.iter().zip(MAGIC).all(|(byte, expected)| byte == expected);
        ensure!(is_container, "it does not start as an Avro container file does; check `format`");
        let (mut schema, mut codec) = (&b""[..], &b"null"[..]);
        let mut take = || {
            input.split_off(..MAGIC.len())?;
            while let count @ (..=-1 | 1..) = take_signed(input)? {
                // A negative count is followed by the size of its entries.
                if count < 0 {
                    take_signed(input)?;
                }
                for _ in 0..count.unsigned_abs() {
                    match (take_bytes(input)?, take_bytes(input)?) {
                        (SCHEMA_KEY, value) => schema = value,
                        (CODEC_KEY, value) => codec = value,
                        _ => {}
                    }
                }
            }
            input.split_off(..size_of::<Sync>())?.try_into().ok()
        };
        let Some(sync) = take() else { return Ok(None) };
        let codec = match codec {
            b"null" => Codec::Null,
            b"deflate" => Codec::Deflate,
            b"snappy" => Codec::Snappy,
            b"zstandard" => Codec::Zstandard,
            other => {
                bail!("its codec is `{}`, and only deflate, snappy and zstandard are read", excerpt(other))
            }
        };
        Ok(Some(Self { schema: String::from_utf8_lossy(schema).into_owned(), codec, sync }))
    }

    fn schema(&self) -> Result<Arc<Schema>> {
        static KNOWN: Mutex<BTreeMap<String, Arc<Schema>>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock();
        if !known.contains_key(&self.schema) {
            ensure!(known.len() < MAX_SCHEMAS, "the inputs have over {MAX_SCHEMAS} different schemas");
            let root = Definition { name: String::new(), text: self.schema.clone(), imports: Vec::new() };
            let schema = Schema::parse(&[root]).context("its schema cannot be used")?;
            known.insert(self.schema.clone(), Arc::new(schema));
        }
        Ok(known[&self.schema].clone())
    }

    /// Takes a block, unless `input` has only a part of it, and returns the number of its datums and its bytes.
    fn take_block<'a>(&self, input: &mut &'a [u8]) -> Result<Option<(u64, &'a [u8])>> {
        let is_short = input.len() < 20;
        let Some((count, length)) = take_signed(input).zip(take_signed(input)) else {
            return if is_short { Ok(None) } else { bail!("its start is damaged") };
        };
        let is_allowed = |number| (0..=MAX_BLOCK_BYTES as i64).contains(&number);
        ensure!(is_allowed(count) && is_allowed(length), too_large());
        let Some(block) = input.split_off(..length as usize + size_of::<Sync>()) else { return Ok(None) };
        let bytes = block.strip_suffix(&self.sync).context("it does not end with the file's sync marker")?;
        Ok(Some((count as u64, bytes)))
    }
}

fn too_large() -> String {
    format!("it is damaged, or over the limit of {} MiB", MAX_BLOCK_BYTES >> 20)
}

impl Codec {
    fn unpack(self, packed: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let limit = MAX_BLOCK_BYTES as u64 + 1;
        match self {
            Self::Null => bytes.extend_from_slice(packed),
            Self::Deflate => {
                _ = flate2::bufread::DeflateDecoder::new(packed).take(limit).read_to_end(&mut bytes)?
            }
            Self::Zstandard => _ = zstd::Decoder::with_buffer(packed)?.take(limit).read_to_end(&mut bytes)?,
            Self::Snappy => {
                let (packed, checksum) = packed.split_last_chunk().context("it has no checksum")?;
                ensure!(snap::raw::decompress_len(packed)? <= MAX_BLOCK_BYTES, too_large());
                bytes = snap::raw::Decoder::new().decompress_vec(packed)?;
                ensure!(crc32fast::hash(&bytes).to_be_bytes() == *checksum, "its checksum does not match");
            }
        }
        ensure!(bytes.len() <= MAX_BLOCK_BYTES, too_large());
        Ok(bytes)
    }
}

impl Reader {
    /// Decodes datums of the block at the cursor while the batch has room. Returns false if the block is not all there.
    fn decode_block(&mut self, header: &Header, taken: &mut u64, cursor: &mut Cursor<'_>) -> Result<bool> {
        let mut rest = cursor.text;
        let Some((count, packed)) = header.take_block(&mut rest)? else { return Ok(false) };
        let schema = match &self.schema {
            Some(schema) => schema,
            None => self.schema.insert(header.schema()?),
        };
        let record = &mut Vec::new();
        let resumed = if self.block.is_none() { *taken } else { 0 };
        let (bytes, next) = match &mut self.block {
            Some(block) => block,
            none => none.insert((header.codec.unpack(packed)?, 0)),
        };
        let mut datums = &bytes[*next..];
        for _ in 0..resumed {
            record.clear();
            schema.decode(&mut datums, record)?;
        }
        while *taken < count && cursor.has_room() {
            let (start, mut used) = (datums, 1);
            record.clear();
            match schema.decode(&mut datums, record) {
                Ok(()) => cursor.emit(record, &start[..start.len() - datums.len()], cursor.origin),
                // Only a datum shows where the next one starts.
                Err(error) => {
                    (used, datums) = (count - *taken, &[]);
                    let lost = counted(used - 1, "later record");
                    let cause = format!(
                        "the Avro does not fit its schema, which hides {lost} of its block: {error:#}"
                    );
                    cursor.refuse(start, cursor.origin, cause);
                }
            }
            *taken += used;
            cursor.origin.position += used;
        }
        *next = bytes.len() - datums.len();
        if *taken == count {
            ensure!(datums.is_empty(), "{} bytes are left over after its last record", datums.len());
            (self.block, *taken, cursor.text) = (None, 0, rest);
        }
        Ok(true)
    }
}

impl Decoder for Reader {
    fn detect(&self, _: &Sample<'_>) -> Result<Option<Layout>> {
        Ok(Some(Layout::Avro(Position::default())))
    }

    fn decode_stream(&mut self, layout: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()> {
        let Layout::Avro(Position { header, taken }) = layout else { return Ok(()) };
        while cursor.has_room() && !cursor.text.is_empty() {
            let mut rest = cursor.text;
            let is_whole = match &header {
                // No block starts like a header, so files may be joined end to end.
                Some(header) if !MAGIC.starts_with(&rest[..rest.len().min(MAGIC.len())]) => {
                    let number = cursor.origin.position;
                    self.decode_block(header, taken, cursor)
                        .with_context(|| format!("cannot read the block of record {number}"))?
                }
                _ if let Some(found) = Header::take(&mut rest)? => {
                    (*header, self.schema, cursor.text) = (Some(found), None, rest);
                    true
                }
                _ => {
                    ensure!(cursor.text.len() <= MAX_RECORD_BYTES, "its header is damaged, or too large");
                    false
                }
            };
            if !is_whole && !cursor.ended {
                break;
            } else if !is_whole {
                let raw = std::mem::take(&mut cursor.text);
                cursor.refuse(raw, cursor.origin, "the Avro file is cut short");
            }
        }
        Ok(())
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        decode_message(message, emit)
    }
}

/// It stages each datum after its length in four bytes.
pub struct Writer(pub Datums);

impl Encoder for Writer {
    fn encode_message<'a>(&mut self, row: Row<'a>) -> Result<Cow<'a, [u8]>, String> {
        self.0.encode_message(row)
    }

    fn stage(&mut self, row: Row<'_>, staged: &mut Vec<u8>) -> Result<(), String> {
        let datum = self.0.encode(row)?;
        staged.extend((datum.len() as u32).to_le_bytes());
        staged.extend_from_slice(datum);
        Ok(())
    }

    fn start_file(&mut self) -> Result<Box<dyn FileEncoder>> {
        let schema = self.0.schema.definitions().last().context("the sink has no `schema`")?;
        let mut file = File { sync: fastrand::u128(..).to_le_bytes(), out: MAGIC.to_vec() };
        put_signed(2, &mut file.out);
        for part in [SCHEMA_KEY, schema.text.as_bytes(), CODEC_KEY, b"deflate"] {
            put_signed(part.len() as i64, &mut file.out);
            file.out.extend_from_slice(part);
        }
        file.out.push(0);
        file.out.extend(file.sync);
        Ok(Box::new(file))
    }
}

struct File {
    sync: Sync,
    /// The bytes being made. At first, the header.
    out: Vec<u8>,
}

impl FileEncoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        let mut datums = split_records(staged)?.into_iter().peekable();
        let mut block = Vec::new();
        while datums.peek().is_some() {
            let mut count = 0;
            block.clear();
            while let Some(datum) = datums.next_if(|_| block.len() < BLOCK_BYTES) {
                block.extend_from_slice(datum);
                count += 1;
            }
            let mut packer = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
            packer.write_all(&block)?;
            let packed = packer.finish()?;
            [count, packed.len() as i64].into_iter().for_each(|number| put_signed(number, &mut self.out));
            self.out.extend(packed.iter().chain(&self.sync));
        }
        *staged = std::mem::take(&mut self.out);
        Ok(())
    }
}
