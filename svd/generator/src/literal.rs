//! Reads the Rust literals in which stm32-metapac writes its metadata.
//!
//! The crate compiles one chip at a time, so its sources are read as text. Its version is pinned: anything unexpected
//! is a reason to stop, and panics.

#[derive(Debug)]
pub enum Value<'a> {
    Number(u32),
    /// A string, or a path such as `Access::Read` or `None`.
    Text(&'a str),
    /// An array, or the two ends of an inclusive range.
    List(Vec<Value<'a>>),
    Struct(Vec<(&'a str, Value<'a>)>),
}

impl<'a> Value<'a> {
    /// The value of `static NAME`. Wrappers such as `Some(..)` and `Mux(..)` are left out.
    pub fn of_static(source: &'a str, name: &str) -> Self {
        let start = source.find(&format!("static {name}:")).unwrap_or_else(|| panic!("no static {name}"));
        let (_, rest) = source[start..].split_once('=').expect("a static has a value");
        Reader { rest }.value()
    }

    /// A member of a struct, unless it is absent or `None`.
    pub fn optional(&self, name: &str) -> Option<&Value<'a>> {
        let Value::Struct(members) = self else { return None };
        let (_, value) = members.iter().find(|(member, _)| *member == name)?;
        (!matches!(value, Value::Text("None"))).then_some(value)
    }

    pub fn member(&self, name: &str) -> &Value<'a> {
        self.optional(name).unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }

    pub fn as_number(&self) -> u32 {
        let Value::Number(number) = self else { panic!("not a number: {self:?}") };
        *number
    }

    pub fn as_text(&self) -> &'a str {
        let Value::Text(text) = self else { panic!("not text: {self:?}") };
        text
    }

    pub fn as_list(&self) -> &[Value<'a>] {
        let Value::List(items) = self else { panic!("not a list: {self:?}") };
        items
    }

    pub fn number<T: TryFrom<u32>>(&self, name: &str) -> T {
        T::try_from(self.member(name).as_number()).unwrap_or_else(|_| panic!("{name} is too large in {self:?}"))
    }

    pub fn optional_number<T: TryFrom<u32>>(&self, name: &str) -> Option<T> {
        self.optional(name).map(|_| self.number(name))
    }

    pub fn text(&self, name: &str) -> String {
        self.member(name).as_text().to_owned()
    }

    pub fn list(&self, name: &str) -> &[Value<'a>] {
        self.member(name).as_list()
    }
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        self.rest = self.rest.trim_ascii_start();
        let end = self.rest.bytes().position(|byte| !(byte.is_ascii_alphanumeric() || byte == b'_' || byte == b':'));
        let (word, rest) = self.rest.split_at(end.expect("a literal ends with a semicolon"));
        assert!(!word.is_empty(), "unexpected text: {:.40}", self.rest);
        self.rest = rest;
        word
    }

    fn until<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self));
            self.eat(",");
        }
        items
    }

    fn string(&mut self) -> &'a str {
        let bytes = self.rest.as_bytes();
        let mut end = 0;
        while bytes[end] != b'"' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        let text = &self.rest[..end];
        self.rest = &self.rest[end + 1..];
        text
    }

    fn value(&mut self) -> Value<'a> {
        self.eat("&");
        if self.eat("[") {
            return Value::List(self.until("]", Self::value));
        }
        if self.eat("\"") {
            return Value::Text(self.string());
        }
        let word = self.word();
        if let Some(number) = number(word) {
            let number = Value::Number(number);
            return if self.eat("..=") { Value::List(vec![number, self.value()]) } else { number };
        }
        if self.eat("{") {
            return Value::Struct(self.until("}", |reader| (reader.word().trim_end_matches(':'), reader.value())));
        }
        if self.eat("(") {
            return self.until(")", Self::value).pop().expect("a wrapper holds a value");
        }
        Value::Text(word)
    }
}

/// A decimal or `0x` number.
pub fn number(word: &str) -> Option<u32> {
    match word.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    }
}
