//! Field types for reading records in one pass. Each takes any JSON value, and is empty for one of another shape,
//! because agents reuse a field's name with another type from record to record and from release to release.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref, sync::LazyLock};

use kcap_api::Time;
use memchr::memmem::Finder;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::value::RawValue;

use crate::Unread;

/// Far above any real request, and low enough that sums and prices cannot overflow.
const MOST_TOKENS: i64 = 1_000_000_000;

/// A value that is parsed only when it is needed.
pub type Raw<'a> = Option<&'a RawValue>;

pub fn record<'a, T: Deserialize<'a>>(record: &'a str, agent: &str) -> Result<T, Unread> {
    // serde would also fill a struct from an array.
    let parsed = record.starts_with('{').then(|| serde_json::from_str(record).ok()).flatten();
    parsed.ok_or_else(|| if is_valid(record) { Unread::Malformed(agent.into()) } else { Unread::NotJson })
}

pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

pub fn parse<'a, T: Deserialize<'a> + Default>(raw: Raw<'a>) -> T {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

pub fn backslashes_before(bytes: &[u8], at: usize) -> usize {
    bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count()
}

/// JSON without a BOM or padding, with U+FFFD for lone surrogates, which Rust refuses, and NUL, which Postgres does.
pub fn tidy(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r"\u"));
    let json = json.trim_start_matches('\u{feff}').trim_ascii();
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut tidied = Cow::Borrowed(json);
    let mut pair_end = 0;
    for at in ESCAPE.find_iter(json.as_bytes()) {
        if at < pair_end || backslashes_before(json.as_bytes(), at) % 2 == 1 {
            continue;
        }
        match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => pair_end = at + 12,
            Some(0 | 0xD800..=0xDFFF) => tidied.to_mut().replace_range(at + 2..at + 6, "fffd"),
            _ => {}
        }
    }
    tidied
}

/// What a field type makes of each kind of JSON value.
trait Shape<'de>: Default {
    fn text(_text: Cow<'de, str>) -> Self {
        Self::default()
    }

    fn number(_number: i64) -> Self {
        Self::default()
    }

    fn flag(_flag: bool) -> Self {
        Self::default()
    }

    fn list<A: SeqAccess<'de>>(items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Self::default())
    }

    fn object<A: MapAccess<'de>>(fields: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(fields).map(|_| Self::default())
    }
}

struct Lenient<T>(PhantomData<T>);

impl<'de, T: Shape<'de>> Visitor<'de> for Lenient<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<T, E> {
        Ok(T::text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(T::text(text.to_owned().into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<T, E> {
        Ok(T::number(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<T, E> {
        Ok(T::number(number.try_into().unwrap_or(i64::MAX)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<T, E> {
        Ok(T::number(number as i64))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<T, E> {
        Ok(T::flag(flag))
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        T::list(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::object(fields)
    }
}

macro_rules! shape {
    ([$($generics:tt)*] $name:ty { $($methods:tt)* }) => {
        impl<$($generics)*> Shape<'de> for $name { $($methods)* }

        impl<$($generics)*> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
                value.deserialize_any(Lenient(PhantomData))
            }
        }
    };
}

#[derive(Default, Clone)]
pub struct Text<'a>(pub Cow<'a, str>);

shape!(['de: 'a, 'a] Text<'a> {
    fn text(text: Cow<'de, str>) -> Self {
        Self(text)
    }
});

impl Text<'_> {
    /// The text, unless it is empty.
    pub fn given(&self) -> Option<&str> {
        Some(&*self.0).filter(|text| !text.is_empty())
    }

    pub fn owned(&self) -> Option<String> {
        self.given().map(str::to_owned)
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Text<'_>> for String {
    fn from(text: Text<'_>) -> Self {
        text.0.into_owned()
    }
}

#[derive(Default, Clone, Copy)]
pub struct Number(pub Option<i64>);

shape!(['de] Number {
    fn number(number: i64) -> Self {
        Self(Some(number))
    }
});

impl Number {
    /// As a count of tokens: 0 if it is missing or negative.
    pub fn count(self) -> i64 {
        self.0.unwrap_or(0).clamp(0, MOST_TOKENS)
    }

    /// As an exit code: whether there is one that means failure.
    pub fn is_failure(self) -> bool {
        self.0.is_some_and(|code| code != 0)
    }
}

#[derive(Default, Clone, Copy)]
pub struct Flag(pub bool);

shape!(['de] Flag {
    fn flag(flag: bool) -> Self {
        Self(flag)
    }
});

/// A time in RFC 3339 or in milliseconds.
#[derive(Default, Clone, Copy)]
pub struct Stamp(pub Option<Time>);

shape!(['de] Stamp {
    fn text(text: Cow<'de, str>) -> Self {
        Self(text.parse().ok())
    }

    fn number(millis: i64) -> Self {
        Self(Time::from_millis(millis).filter(|_| millis > 0))
    }
});

#[derive(Default)]
pub struct Object<T>(pub T);

shape!(['de, T: Deserialize<'de> + Default] Object<T> {
    fn object<A: MapAccess<'de>>(fields: A) -> Result<Self, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields)).map(Self)
    }
});

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A message's content: a string, or typed blocks. It also reads a plain list of objects, or a lone one.
#[derive(Default)]
pub struct Content<'a, B> {
    pub text: Text<'a>,
    pub blocks: Vec<B>,
}

shape!(['de: 'a, 'a, B: Deserialize<'de> + Default] Content<'a, B> {
    fn text(text: Cow<'de, str>) -> Self {
        Self { text: Text(text), blocks: Vec::new() }
    }

    fn list<A: SeqAccess<'de>>(mut items: A) -> Result<Self, A::Error> {
        let mut content = Self::default();
        while let Some(Object(block)) = items.next_element()? {
            content.blocks.push(block);
        }
        Ok(content)
    }

    fn object<A: MapAccess<'de>>(fields: A) -> Result<Self, A::Error> {
        Object::object(fields).map(|Object(block)| Self { text: Text::default(), blocks: vec![block] })
    }
});

/// Every string in a value, in order, without the keys.
#[derive(Default)]
pub struct Strings<'a>(pub Vec<Cow<'a, str>>);

shape!(['de: 'a, 'a] Strings<'a> {
    fn text(text: Cow<'de, str>) -> Self {
        Self(vec![text])
    }

    fn list<A: SeqAccess<'de>>(mut items: A) -> Result<Self, A::Error> {
        let mut all = Vec::new();
        while let Some(Self(strings)) = items.next_element()? {
            all.extend(strings);
        }
        Ok(Self(all))
    }

    fn object<A: MapAccess<'de>>(mut fields: A) -> Result<Self, A::Error> {
        let mut all = Vec::new();
        while let Some((IgnoredAny, Self(strings))) = fields.next_entry()? {
            all.extend(strings);
        }
        Ok(Self(all))
    }
});
