//! Names of code and data: demangling them, and matching what a person typed.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// The source name behind a linker's name, without Rust's hash or a C++ parameter list.
pub(super) fn demangle(name: &str) -> Cow<'_, str> {
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}").into();
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(name).ok();
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).map_or(name.into(), Cow::Owned)
}

/// Splits at each `::` that is outside brackets.
pub(super) fn components(path: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (index, byte) in path.bytes().enumerate() {
        match byte {
            b'<' | b'(' | b'[' => depth += 1,
            b'>' | b')' | b']' => depth = depth.saturating_sub(1),
            b':' if depth == 0 && index > start && path[..index].ends_with(':') => {
                parts.push(&path[start..index - 1]);
                start = index + 1;
            }
            _ => {}
        }
    }
    parts.push(&path[start..]);
    parts
}

/// `Ring` for `Ring<int, 4>`.
pub(super) fn without_arguments(name: &str) -> &str {
    match name.find('<') {
        Some(start) if start > 0 && !name.starts_with("operator") => &name[..start],
        _ => name,
    }
}

/// Whether `typed` names `full`. Leading scopes and template arguments may be left out; a leading `::` forbids
/// leaving out scopes.
pub(super) fn matches(typed: &str, full: &str) -> bool {
    let squeezed = |text: &str| text.replace(' ', "");
    let (typed, anchored) = typed.strip_prefix("::").map_or((typed, false), |rest| (rest, true));
    let named = |part: &&str| *part != ANONYMOUS_NAMESPACE;
    let typed: Vec<_> = components(typed).into_iter().filter(named).collect();
    let full: Vec<_> = components(full).into_iter().filter(named).collect();
    let same = |(typed, full): (&&str, &&str)| *typed == without_arguments(full) || squeezed(typed) == squeezed(full);
    let fits = if anchored { typed.len() == full.len() } else { typed.len() <= full.len() };
    fits && typed.iter().rev().zip(full.iter().rev()).all(same)
}

pub(super) const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";
