//! Dates of the Gregorian calendar, to and from days since 1970.
//!
//! The arithmetic counts years from March, which puts each leap day last in its year, and so in its cycle.

/// Days from 1 March of the year 0 to 1 January 1970.
const DAYS_TO_1970: i64 = 719_468;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

impl Date {
    pub fn from_days(days_since_1970: i64) -> Self {
        let mut year = 0;
        let mut day = days_since_1970 + DAYS_TO_1970;
        for (years, length, most) in [
            (400, 146_097, i64::MAX),
            (100, 36_524, 3),
            (4, 1461, 24),
            (1, 365, 3),
        ] {
            let cycles = day.div_euclid(length).min(most);
            year += cycles * years;
            day -= cycles * length;
        }
        let month = (day * 5 + 2) / 153;
        Self {
            year: year + month / 10,
            month: (month + 2) % 12 + 1,
            day: day - days_from_march(month) + 1,
        }
    }

    /// Days since 1970. A day past the end of its month runs on into the next.
    pub fn to_days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        year * 365 + leap_days + days_from_march((self.month + 9) % 12) + self.day
            - 1
            - DAYS_TO_1970
    }

    pub fn exists(self) -> bool {
        // Every month has 28 days, which spares most dates the arithmetic.
        (1..=12).contains(&self.month)
            && ((1..=28).contains(&self.day) || Self::from_days(self.to_days()) == self)
    }
}

/// The days in the first `months` from March. Five months from March, and from August, have 153 days.
fn days_from_march(months: i64) -> i64 {
    (months * 153 + 2) / 5
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_day_follows_the_one_before() {
        let mut days = -719_528;
        for year in 0..=9999 {
            let february = 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
            for (month, length) in (1..).zip([31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
            {
                for day in 1..=length {
                    let date = Date { year, month, day };
                    assert_eq!(Date::from_days(days), date);
                    assert_eq!(date.to_days(), days);
                    days += 1;
                }
                assert!(
                    Date {
                        year,
                        month,
                        day: length
                    }
                    .exists()
                );
                assert!(
                    !Date {
                        year,
                        month,
                        day: length + 1
                    }
                    .exists()
                );
            }
        }
        assert_eq!(
            Date::from_days(0),
            Date {
                year: 1970,
                month: 1,
                day: 1
            }
        );
    }
}
