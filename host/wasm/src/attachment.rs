//! Bytes at the end of a component that are no part of its code, so that changing them needs no compilation.

/// The name of their custom section, after its length.
const NAME: &[u8] = b"\x12wasmill:attachment";
const PREAMBLE_BYTES: usize = 8;

/// A component with an `attachment`, which it can read through the interface of that name.
pub fn attach(component: &[u8], attachment: &[u8]) -> Vec<u8> {
    // A size in postcard is a LEB128 number, as in Wasm.
    let section = postcard::to_stdvec(&[NAME, attachment].concat()).expect("a vector takes any bytes");
    [component, &[0], &section].concat()
}

/// A component's code, and its attachment.
pub fn split(wasm: &[u8]) -> (&[u8], &[u8]) {
    let mut rest = wasm.get(PREAMBLE_BYTES..).unwrap_or_default();
    while let Ok(((id, section), after)) = postcard::take_from_bytes::<(u8, &[u8])>(rest) {
        if let (0, [], Some(attachment)) = (id, after, section.strip_prefix(NAME)) {
            return (&wasm[..wasm.len() - rest.len()], attachment);
        }
        rest = after;
    }
    (wasm, &[])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_section_is_an_attachment() {
        let bare = b"\0asm\x0d\0\x01\0\0\x02\x01a";
        let attached = attach(bare, &[7; 300]);
        assert_eq!(attached[bare.len()..][..4], [0, 0xbf, 0x02, 0x12]);
        assert_eq!(split(&attached), (&bare[..], &[7; 300][..]));
        let followed = [&attached[..], b"\0\x02\x01b"].concat();
        assert_eq!(split(&followed), (&followed[..], &[][..]));
        assert_eq!(split(&attached[..40]).1, b"");
    }
}
