//! Reading the values of flags that several commands share.

use std::{error::Error, str::FromStr};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use kcap_api::{InvalidTime, Time};
use strum::VariantNames;

/// An instant, a date in the user's zone, or an age.
pub fn time(text: &str) -> Result<Time, InvalidTime> {
    Time::from_human(text, &super::ZONE)
}

/// One of an enum's names, which help and completions then list.
pub fn named<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err: Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    among(T::VARIANTS)
}

/// The same, where only some of the names will do.
pub fn among<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}
