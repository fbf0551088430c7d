//! `support::Footprint` counts a child process, without which the memory figures would flatter rowgate.

use std::process::Command;

use crate::support::{Daemon, Footprint, Scratch, Suite, process_status, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(&[], tests![a_childs_memory_and_time_are_counted]);
}

fn a_childs_memory_and_time_are_counted() {
    const HELD_KIB: u64 = 16_384;
    let folder = Scratch::new();
    // The child doubles a string up to 16 MiB, and keeps it for as long as its script exists.
    let script = folder.write(
        "child.sh",
        r#"text=x
           for _ in $(seq 24); do text=$text$text; done
           echo holding
           while [ -e "$0" ]; do sleep 0.1; done"#,
    );
    let parent_script = r#"sh "$0"; echo ended; exec sleep 600"#;
    let mut parent = Daemon::start(Command::new("sh").args(["-c", parent_script, &script]));
    parent.wait_for_log("holding");
    let pid = parent.pid();
    assert!(process_status(pid, "VmHWM") < HELD_KIB);
    let with_child = Footprint::of(pid);
    assert!(
        with_child.resident_kib > HELD_KIB && with_child.peak_kib > HELD_KIB,
        "{with_child:?}"
    );
    assert!(with_child.cpu_ticks > 0);

    drop(folder);
    wait_until("the child has ended", || parent.log().contains("ended"));
    let alone = Footprint::of(pid);
    assert!(alone.resident_kib < HELD_KIB, "{alone:?}");
    assert!(
        alone.cpu_ticks >= with_child.cpu_ticks,
        "the child's time is kept"
    );
}
