//! The small wildcard patterns in which rules about parts and their registers are written.

/// Whether `name` matches one of the space-separated patterns. `?` is any character, `#` any number or none, `*`
/// any text, and `[AB]` one of those listed.
pub fn fits(patterns: &str, name: &str) -> bool {
    patterns.split(' ').any(|pattern| fits_one(pattern.as_bytes(), name.as_bytes()))
}

fn fits_one(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skipped| fits_one(rest, &name[skipped..])),
        ([b'#', rest @ ..], _) => fits_one(rest, &name[name.iter().take_while(|byte| byte.is_ascii_digit()).count()..]),
        (_, []) => false,
        ([b'[', rest @ ..], [first, name @ ..]) => {
            let mut halves = rest.splitn(2, |byte| *byte == b']');
            halves.next().is_some_and(|choices| choices.contains(first)) && fits_one(halves.next().unwrap_or(&[]), name)
        }
        ([wanted, rest @ ..], [first, name @ ..]) => (*wanted == b'?' || wanted == first) && fits_one(rest, name),
    }
}
