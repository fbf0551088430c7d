//! One binary for every target of `rowgate::fuzz`, picked by `ROWGATE_FUZZ_TARGET`.

#![no_main]

use std::sync::LazyLock;
use std::{env, panic};

static TARGET: LazyLock<fn(&[u8]) -> bool> = LazyLock::new(|| {
    // tiberius panics on some malformed replies. rowgate survives that, failing the one call.
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic
            .location()
            .is_some_and(|place| place.file().contains("/tiberius-"))
        {
            abort(panic);
        }
    }));
    let wanted = env::var("ROWGATE_FUZZ_TARGET").expect("run `make fuzz`");
    rowgate::fuzz::TARGETS
        .iter()
        .find(|(name, _)| *name == wanted)
        .expect("a known target")
        .1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input);
});
