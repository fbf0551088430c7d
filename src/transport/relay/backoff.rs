//! How long to wait before dialling again.

use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);
/// The wait after a good link is not zero, so that a fleet does not return in one instant, nor one agent in a tight loop.
const LONGEST_FIRST_WAIT: Duration = Duration::from_secs(1);

/// The failed attempts in a row, and the wait that follows from them.
pub struct Backoff {
    base: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(base: Duration) -> Self {
        Self { base, failures: 0 }
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Counts a failure, and gives the wait. That doubles with each failure in a row, and varies by a tenth either way.
    pub fn count_failure(&mut self) -> Duration {
        let wait = self
            .base
            .saturating_mul(2u32.saturating_pow(self.failures))
            .min(LONGEST_WAIT);
        self.failures = self.failures.saturating_add(1);
        wait.mul_f32(0.9 + 0.2 * fastrand::f32())
    }

    /// Forgets the failures after a good link, and gives the short wait that follows one.
    pub fn reset(&mut self) -> Duration {
        self.failures = 0;
        self.base
            .min(LONGEST_FIRST_WAIT)
            .mul_f32(0.2 + 0.8 * fastrand::f32())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_five_minutes_and_start_again_after_a_good_link() {
        let mut backoff = Backoff::new(Duration::from_secs(5));
        for expected in [5.0, 10.0, 20.0, 40.0, 80.0, 160.0]
            .into_iter()
            .chain([300.0; 100])
        {
            let ratio = backoff.count_failure().as_secs_f32() / expected;
            assert!(
                (0.899..=1.101).contains(&ratio),
                "{ratio} times {expected} s"
            );
        }
        assert!(backoff.reset() <= LONGEST_FIRST_WAIT);
        assert!(backoff.count_failure() < Duration::from_secs(6));
    }
}
