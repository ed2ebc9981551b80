//! The days that a page covers: `range=30` for the last thirty, or `from` and `to`, both included.

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use kcap_api::Time;
use serde::Deserialize;

use crate::prelude::*;

pub const RANGES: [(&str, &str); 4] = [("1", "Today"), ("7", "7 days"), ("30", "30 days"), ("90", "90 days")];
const YEARS: std::ops::Range<i16> = 1970..2200;

#[derive(Clone)]
pub struct Period {
    /// Absent for all time.
    pub first: Option<Date>,
    /// Absent for up to now.
    pub last: Option<Date>,
    zone: TimeZone,
}

impl Period {
    /// Without parameters, the last `usual` days, or all time.
    pub fn of(visit: &Visit, usual: Option<u16>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Asked {
            from: Option<Date>,
            to: Option<Date>,
        }
        let Asked { from, to } = visit.parse()?;
        let mut period = Self { first: from, last: to, zone: visit.zone.clone() };
        if from.or(to).is_none() {
            let days = visit.given("range").map_or(usual, |range| range.parse().ok());
            period.first = days.map(|days| period.today().saturating_sub((i32::from(days.max(1)) - 1).days()));
        }
        if period.first.iter().chain(&to).any(|day| !YEARS.contains(&day.year())) {
            return Err(ApiError::bad_request(format!("choose days from {} to {}", YEARS.start, YEARS.end - 1)));
        }
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(ApiError::bad_request("the period ends before it begins"));
        }
        Ok(period)
    }

    pub fn today(&self) -> Date {
        self.zone.to_datetime(Time::now().0).date()
    }

    fn start_of(&self, day: Date) -> Option<Time> {
        day.to_zoned_datetime(self.zone.clone()).ok().map(|start| Time(start.timestamp()))
    }

    pub fn since(&self) -> Option<Time> {
        self.start_of(self.first?)
    }

    pub fn until(&self) -> Option<Time> {
        self.start_of(self.last?.tomorrow().ok()?)
    }

    pub fn days(&self) -> Option<i32> {
        Some((self.last.unwrap_or(self.today()) - self.first?).get_days() + 1)
    }

    /// As many days just before it. If it is still running, they are cut at the same time of day.
    pub fn prior(&self) -> Option<(Time, Time)> {
        let back = |at: Time| {
            Some(Time(at.0.to_zoned_datetime(self.zone.clone()).checked_sub(self.days()?.days()).ok()?.timestamp()))
        };
        back(self.since()?).zip(back(self.until().map_or(Time::now(), |end| end.min(Time::now()))))
    }
}
