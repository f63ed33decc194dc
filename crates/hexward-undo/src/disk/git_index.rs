//! Git's index, less what `git status` rewrites in passing. See gitformat-index(5).

/// Times, device and inode stand before an entry's mode. Owner, group and size follow it.
const BEFORE_MODE: usize = 24;
const AFTER_MODE: usize = 12;
const HAS_MORE_FLAGS: u8 = 0x40;

/// The modes, objects, flags and names of an index. `None` if this is none, or keeps entries in another file.
pub(super) fn without_cache(content: &[u8]) -> Option<Vec<u8>> {
    let rest = content.strip_prefix(b"DIRC")?;
    // The file does not say whether it names objects by SHA-1 or by SHA-256.
    [20, 32].into_iter().find_map(|hash| entries(rest, hash))
}

fn entries(mut rest: &[u8], hash: usize) -> Option<Vec<u8>> {
    let (version, count) = (number(&mut rest)?, number(&mut rest)?);
    let mut kept = b"DIRC".to_vec();
    for _ in 0..count {
        let start = rest.len();
        rest.split_off(..BEFORE_MODE)?;
        kept.extend(rest.split_off(..4)?);
        rest.split_off(..AFTER_MODE)?;
        kept.extend(rest.split_off(..hash)?);
        let flags = if rest.first()? & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        kept.extend(rest.split_off(..flags)?);
        if version == 4 {
            // How much of the name before is dropped.
            let last = rest.iter().position(|byte| byte & 0x80 == 0)?;
            kept.extend(rest.split_off(..=last)?);
        }
        let end = rest.iter().position(|byte| *byte == 0)?;
        kept.extend(rest.split_off(..=end)?);
        if version != 4 {
            let length = start - rest.len();
            rest.split_off(..length.next_multiple_of(8) - length)?;
        }
    }
    while rest.len() > hash {
        rest.split_off(..4).filter(|name| name != b"link")?;
        let length = number(&mut rest)?;
        rest.split_off(..length as usize)?;
    }
    (rest.len() == hash && (2..=4).contains(&version)).then_some(kept)
}

fn number(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}
