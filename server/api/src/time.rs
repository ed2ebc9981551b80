//! Instants, and the ways people write them.

use std::{fmt, str::FromStr};

use jiff::{Span, Timestamp, ZonedDateTime, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use sqlx::{
    Decode, Encode, Postgres, Type,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef},
};
use utoipa::ToSchema;

/// Postgres counts microseconds from the year 2000.
const POSTGRES_EPOCH: i64 = 946_684_800_000_000;

/// An instant, in RFC 3339.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub Timestamp);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time: write a date (2026-09-27), an instant (2026-09-27T09:00:00Z) or an age (36h, 14d, 2w)")]
pub struct InvalidTime(String);

impl Time {
    pub fn now() -> Self {
        Self(Timestamp::now())
    }

    pub fn from_millis(millis: i64) -> Option<Self> {
        Timestamp::from_millisecond(millis).ok().map(Self)
    }

    pub fn millis(self) -> i64 {
        self.0.as_millisecond()
    }

    /// Reads an instant, a date (its start in `zone`), `today`, `yesterday` or an age such as `14d`.
    pub fn from_human(text: &str, zone: &TimeZone) -> Result<Self, InvalidTime> {
        let text = text.trim();
        let now = Timestamp::now().to_zoned_datetime(zone.clone());
        let local: Option<ZonedDateTime> = match text.to_ascii_lowercase().as_str() {
            "today" => now.start_of_day().ok(),
            "yesterday" => now.yesterday().and_then(|day| day.start_of_day()).ok(),
            _ if text.len() == "2026-09-27".len() && text.parse::<Date>().is_ok() => {
                text.parse::<Date>().and_then(|date| date.to_zoned_datetime(zone.clone())).ok()
            }
            age => age.parse::<Span>().and_then(|age| now.checked_sub(age.abs())).ok(),
        };
        let instant = local.map(|local| local.timestamp()).or_else(|| text.parse().ok());
        instant.map(Self).ok_or_else(|| InvalidTime(crate::text::one_line(text, 60)))
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Type<Postgres> for Time {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_name("timestamptz")
    }
}

impl PgHasArrayType for Time {
    fn array_type_info() -> PgTypeInfo {
        PgTypeInfo::array_of("timestamptz")
    }
}

impl Encode<'_, Postgres> for Time {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        // Postgres refuses years before 4713 BC, and a record with such a time must not fail its batch.
        Encode::<Postgres>::encode(self.0.as_microsecond().max(0) - POSTGRES_EPOCH, buffer)
    }
}

impl Decode<'_, Postgres> for Time {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        let micros: i64 = Decode::<Postgres>::decode(value)?;
        Ok(Self(Timestamp::from_microsecond(micros.saturating_add(POSTGRES_EPOCH))?))
    }
}
