//! Splitting an expression into tokens.

use super::{at_column, invalid};
use base::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    /// The file of `file.c::name`, without the `::`.
    File,
    Register,
    Number,
    Character,
    Text,
    Symbol,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    /// Without quotes or `$`.
    pub text: String,
    pub column: usize,
}

impl Token {
    pub fn is(&self, symbol: &str) -> bool {
        self.kind == Kind::Symbol && self.text == symbol
    }
}

const SYMBOLS: &str = "<<= >>= -> << >> <= >= == != && || :: ## ++ -- += -= *= /= %= &= |= ^= + - * / % & | ^ ~ ! < > ( ) [ ] . ? : , @ =";

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn is_source_file(path: &str) -> bool {
    let extension = path.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    matches!(extension.as_deref(), Some("c" | "cc" | "cpp" | "cxx" | "h" | "hh" | "hpp" | "rs" | "s"))
}

/// The last token is `End`.
pub(super) fn tokens(text: &str) -> Result<Vec<Token>> {
    let (mut tokens, mut rest): (Vec<Token>, _) = (Vec::new(), text);
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let column = text[..text.len() - rest.len()].chars().count() + 1;
        let after_dot = tokens.last().is_some_and(|last| last.is("."));
        let follows_operand =
            tokens.last().is_some_and(|last| last.kind != Kind::Symbol || last.is(")") || last.is("]"));
        let (kind, content, length) =
            next(rest, after_dot, follows_operand).map_err(|error| at_column(error, column))?;
        tokens.push(Token { kind, text: content.into(), column });
        if kind == Kind::End {
            return Ok(tokens);
        }
        rest = &rest[length..];
    }
}

/// The first token's kind and content, and the bytes that it takes.
fn next(text: &str, after_dot: bool, follows_operand: bool) -> Result<(Kind, &str, usize)> {
    let run = |from: usize, belongs: &dyn Fn(char) -> bool| {
        from + text[from..].find(|c| !belongs(c)).unwrap_or(text.len() - from)
    };
    let whole = |kind, length| Ok((kind, &text[..length], length));
    let Some(first) = text.chars().next() else { return whole(Kind::End, 0) };
    let path = run(0, &|c| is_word(c) || "./\\-".contains(c));
    if is_word(first) && text[path..].starts_with("::") && is_source_file(&text[..path]) {
        return Ok((Kind::File, &text[..path], path + 2));
    }
    match first {
        // A field of a Rust tuple.
        '0'..='9' if after_dot => whole(Kind::Name, run(0, &is_word)),
        '0'..='9' => whole(Kind::Number, number_length(text)),
        '.' if !follows_operand && text[1..].starts_with(|c: char| c.is_ascii_digit()) => {
            whole(Kind::Number, number_length(text))
        }
        '$' => Ok((Kind::Register, &text[1..run(1, &is_word)], run(1, &is_word))),
        '"' | '\'' => {
            let mut is_escaped = false;
            let closes = |c| {
                let is_plain = !is_escaped;
                is_escaped = is_plain && c == '\\';
                is_plain && c == first
            };
            let end = 1 + text[1..].find(closes).ok_or_else(|| invalid(format!("this {first} is never closed")))?;
            let content = &text[1..end];
            Ok(match first {
                '"' => (Kind::Text, content, end + 1),
                _ if text[end + 1..].starts_with("::") && is_source_file(content) => (Kind::File, content, end + 3),
                _ if content.starts_with('\\') || content.chars().count() == 1 => (Kind::Character, content, end + 1),
                // Quotes make one name of anything, such as `'Ring<int, 4>::count'`.
                _ => (Kind::Name, content, end + 1),
            })
        }
        _ if is_word(first) => {
            let word = run(0, &is_word);
            whole(Kind::Name, word + template_arguments(&text[word..]).unwrap_or(0))
        }
        _ => match SYMBOLS.split(' ').find(|symbol| text.starts_with(symbol)) {
            Some(symbol) => whole(Kind::Symbol, symbol.len()),
            None => Err(invalid(format!("unexpected {first:?}"))),
        },
    }
}

/// The length of the `<int, 4>` that `text` starts with, if `::` follows. Without that, `<` may be a comparison.
fn template_arguments(text: &str) -> Option<usize> {
    let mut depth = 1;
    let closes = |c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0
    };
    let length = text.strip_prefix('<')?.find(closes)? + 2;
    text[length..].starts_with("::").then_some(length)
}

fn number_length(text: &str) -> usize {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let mut last = ' ';
    let ends = |c: char| {
        let is_exponent_sign = !is_hex && "+-".contains(c) && "eE".contains(last);
        last = c;
        !(c.is_ascii_alphanumeric() || c == '_' || c == '.' || is_exponent_sign)
    };
    text.find(ends).unwrap_or(text.len())
}

/// The bytes that a character or string literal stands for.
pub(super) fn unescape(content: &str) -> Result<Vec<u8>> {
    let (mut bytes, mut rest) = (Vec::new(), content);
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let (digits, radix, most) = escape.strip_prefix('x').map_or((escape, 8, 3), |digits| (digits, 16, 2));
        let count = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let named = || {
            "\\\\''\"\"??n\nr\rt\ta\x07b\x08f\x0cv\x0be\x1b"
                .as_bytes()
                .chunks(2)
                .find(|pair| escape.as_bytes().first() == pair.first())
        };
        (rest, _) = match (u8::from_str_radix(&digits[..count], radix), named()) {
            (Ok(byte), _) => (&digits[count..], bytes.push(byte)),
            (_, Some([_, byte])) => (&escape[1..], bytes.push(*byte)),
            _ => return Err(invalid(format!("unknown escape in `{content}`"))),
        };
    }
    bytes.extend(rest.bytes());
    Ok(bytes)
}
