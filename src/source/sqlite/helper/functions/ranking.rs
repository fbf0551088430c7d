//! Finds the value of a given rank among any number of values, exactly and in bounded memory.
//!
//! All values are in a [`Queue`], in the order in which they came. Beside it is the *band*: an unbroken run of
//! the sorted values, around the rank that was last asked for. Adding and removing values keeps the band true, so
//! a window function seldom needs more. When a rank lies outside the band, a few passes over the queue load
//! another.

use std::collections::BinaryHeap;

use rusqlite::Result;

use super::budget::{Budget, Reservation};
use super::queue::Queue;

/// 64 KiB. A wider band is loaded less often, but each insertion moves more of it.
const MAX_BAND: usize = 8192;

/// A new band starts between one and two margins below the rank that it is loaded for.
const MARGIN: u64 = MAX_BAND as u64 / 4;

/// One pass counts keys in this many buckets, and so settles 12 bits of the key that it looks for.
const BUCKETS: usize = 1 << 12;

/// The values of one group or frame, which can be asked for by rank.
pub struct Ranking {
    queue: Queue,
    /// Empty until a rank is asked for, so that a plain aggregate sorts nothing row by row.
    band: Vec<u64>,
    /// The rank of the band's first key.
    band_start: u64,
    last_rank: u64,
    memory: Reservation,
}

/// Where a band starts.
#[derive(Default)]
struct Floor {
    key: u64,
    /// How many keys are smaller than `key`.
    smaller: u64,
    /// How many keys that equal `key` lie before the band.
    equal: u64,
}

impl Ranking {
    pub fn new(budget: &Budget) -> Self {
        let memory = Reservation::new(budget);
        Self {
            queue: Queue::default(),
            band: Vec::new(),
            band_start: 0,
            last_rank: 0,
            memory,
        }
    }

    pub fn len(&self) -> u64 {
        self.queue.len()
    }

    pub fn add(&mut self, value: f64) -> Result<()> {
        let key = to_key(value);
        self.add_to_band(key);
        self.queue.push(key)?;
        self.memory
            .grow_to(self.queue.memory() + self.band.capacity() * size_of::<u64>())
    }

    /// Removes the value that was added first, which the caller must give. SQLite's frames lose rows in that order.
    pub fn remove_oldest(&mut self, value: f64) {
        self.queue.drop_oldest();
        match self.band.binary_search(&to_key(value)) {
            Ok(index) => drop(self.band.remove(index)),
            Err(0) => self.band_start = self.band_start.saturating_sub(1),
            Err(_) => {}
        }
    }

    /// The value that has `rank` values before it in sorted order, if there are that many.
    pub fn get(&mut self, rank: u64) -> Result<Option<f64>> {
        self.last_rank = rank;
        if self.get_from_band(rank).is_none() {
            self.load_band(rank)?;
        }
        Ok(self.get_from_band(rank))
    }

    fn get_from_band(&self, rank: u64) -> Option<f64> {
        let index = usize::try_from(rank.checked_sub(self.band_start)?).ok()?;
        self.band.get(index).copied().map(from_key)
    }

    fn add_to_band(&mut self, key: u64) {
        if self.band.len() == MAX_BAND {
            self.trim_band();
        }
        let (Some(&first), Some(&last)) = (self.band.first(), self.band.last()) else {
            return;
        };
        let band_end = self.band_start + self.band.len() as u64;
        // A key beyond an end of the band can join it only if no other key lies on that side.
        if key < first && self.band_start > 0 {
            self.band_start += 1;
        } else if key <= last || band_end == self.len() {
            let index = self.band.partition_point(|other| *other <= key);
            self.band.insert(index, key);
        }
    }

    /// Makes room at the end that is farther from the rank in use.
    fn trim_band(&mut self) {
        const CUT: usize = MAX_BAND / 8;
        if self.last_rank > self.band_start + MAX_BAND as u64 / 2 {
            self.band.copy_within(CUT.., 0);
            self.band_start += CUT as u64;
        }
        self.band.truncate(MAX_BAND - CUT);
    }

    fn load_band(&mut self, rank: u64) -> Result<()> {
        let floor = if self.len() <= MAX_BAND as u64 {
            Floor::default()
        } else {
            self.find_floor(rank.saturating_sub(MARGIN))?
        };
        let mut to_skip = floor.equal;
        let mut smallest = BinaryHeap::new();
        self.queue.scan(&mut |key| {
            if key < floor.key {
                return;
            }
            if key == floor.key && to_skip > 0 {
                to_skip -= 1;
            } else if smallest.len() < MAX_BAND {
                smallest.push(key);
            } else if let Some(mut largest) = smallest.peek_mut().filter(|largest| key < **largest)
            {
                *largest = key;
            }
        })?;
        self.band = smallest.into_sorted_vec();
        self.band_start = floor.smaller + floor.equal;
        Ok(())
    }

    /// Finds a place in the sorted keys that is at `rank`, or at most [`MARGIN`] before it.
    ///
    /// Each pass splits the range of keys that holds the rank into buckets, and goes on with one of them.
    fn find_floor(&self, rank: u64) -> Result<Floor> {
        let mut floor = Floor::default();
        for shift in [52, 40, 28, 16, 4, 0] {
            let mut counts = vec![0_u64; BUCKETS];
            self.queue.scan(&mut |key| {
                let bucket = key.checked_sub(floor.key).map(|distance| distance >> shift);
                if let Some(bucket) = bucket.filter(|bucket| *bucket < BUCKETS as u64) {
                    counts[bucket as usize] += 1;
                }
            })?;
            for count in counts {
                if floor.smaller + count > rank {
                    break;
                }
                floor.smaller += count;
                floor.key = floor.key.saturating_add(1 << shift);
            }
            if rank - floor.smaller <= MARGIN {
                return Ok(floor);
            }
        }
        // The last bucket is one key wide, so the rank lies within a long run of equal keys.
        floor.equal = rank - floor.smaller;
        Ok(floor)
    }
}

const SIGN_BIT: u64 = 1 << 63;

/// An integer that sorts as the value does.
fn to_key(value: f64) -> u64 {
    let bits = value.to_bits();
    if bits & SIGN_BIT == 0 {
        bits | SIGN_BIT
    } else {
        !bits
    }
}

fn from_key(key: u64) -> f64 {
    f64::from_bits(if key & SIGN_BIT == 0 {
        !key
    } else {
        key & !SIGN_BIT
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Spread out, crowded, in long runs of equal values, rising and falling.
    fn samples() -> [Vec<f64>; 6] {
        let mut random = fastrand::Rng::with_seed(1);
        let indexes = || (0..40_000).map(f64::from);
        [
            indexes()
                .map(|_| (random.f64() - 0.5) * 10_f64.powi(random.i32(-300..300)))
                .collect(),
            indexes().map(|_| 1e9 + random.f64() / 1e4).collect(),
            indexes().map(|_| random.i32(-1..2).into()).collect(),
            indexes().map(|_| 7.0).collect(),
            indexes().collect(),
            indexes().rev().collect(),
        ]
    }

    #[test]
    fn any_rank_agrees_with_sorting() {
        for mut values in samples() {
            let mut ranking = Ranking::new(&Budget::default());
            values.iter().for_each(|value| ranking.add(*value).unwrap());
            values.sort_by(f64::total_cmp);
            for rank in [20_000, 0, 39_999, 13_333, 26_667, 8192] {
                assert_eq!(ranking.get(rank as u64).unwrap(), Some(values[rank]));
            }
            assert_eq!(ranking.get(40_000).unwrap(), None);
        }
    }

    #[test]
    fn a_moving_window_of_any_size_agrees_with_a_sorted_list() {
        for values in samples() {
            for (size, percent) in [(1, 50), (300, 95), (12_000, 50), (20_000, 1), (40_000, 99)] {
                let mut ranking = Ranking::new(&Budget::default());
                let mut sorted = Vec::new();
                for (index, &value) in values.iter().enumerate() {
                    if let Some(oldest) = index.checked_sub(size).map(|index| values[index]) {
                        ranking.remove_oldest(oldest);
                        sorted.remove(sorted.partition_point(|other| *other <= oldest) - 1);
                    }
                    ranking.add(value).unwrap();
                    sorted.insert(sorted.partition_point(|other| *other <= value), value);
                    let rank = (sorted.len() - 1) * percent / 100;
                    assert_eq!(
                        ranking.get(rank as u64).unwrap(),
                        Some(sorted[rank]),
                        "{size}, row {index}"
                    );
                }
                assert!(ranking.band.capacity() <= MAX_BAND);
            }
        }
    }
}
