//! Sampling in turns, so that a busy spell of the machine hits every server.

/// Each server's samples, one for each turn. The order rotates, and a first turn that warms caches is not counted.
pub fn take_turns<T>(
    servers: usize,
    turns: u64,
    mut sample: impl FnMut(usize, u64) -> T,
) -> Vec<Vec<T>> {
    let mut samples: Vec<Vec<T>> = (0..servers).map(|_| Vec::new()).collect();
    for turn in 0..=turns {
        for at in (0..servers).map(|n| (n + turn as usize) % servers) {
            let taken = sample(at, turn);
            if turn > 0 {
                samples[at].push(taken);
            }
        }
    }
    samples
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
