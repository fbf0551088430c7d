//! The emulated box, and the ssh session into it.

use std::process::{Command, Output, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::{Daemon, Scratch, free_port, wait_until};

/// Where the guest finds the forwarded ports. It can reach nothing else.
pub const HOST: &str = "10.0.2.100";
pub const LOGIN: &str = "root@127.0.0.1";

/// Long enough for an upgrade to be given up, under emulation on a busy machine.
const PATIENCE: Duration = Duration::from_secs(300);

/// The emulated box, which is reached over ssh.
pub struct Guest {
    qemu: Daemon,
    power_on: Command,
    ssh_port: u16,
    folder: Scratch,
}

impl Guest {
    /// Boots a disk that also holds what is under `root/` in `folder`. Each of `ports` leads to our loopback.
    pub fn boot(folder: Scratch, ports: &[u16]) -> Self {
        let keygen = ["-q", "-t", "ed25519", "-N", "", "-f", &folder.file("key")];
        run(Command::new("ssh-keygen").args(keygen));
        folder.write("root/root/.ssh/authorized_keys", folder.read("key.pub"));
        run(Command::new("chmod").args(["-R", "u=rwX,go=rX", &folder.file("root")]));
        run(Command::new("tests/boot/image.sh").arg(folder.path()));

        let ssh_port = free_port();
        let mut network = format!("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{ssh_port}-:22");
        for port in ports {
            network += &format!(",guestfwd=tcp:{HOST}:{port}-cmd:socat - TCP:127.0.0.1:{port}");
        }
        let machine = "-M virt -cpu cortex-a7 -m 64 -no-reboot -display none -monitor none -serial file:console.log \
                       -kernel vmlinuz -initrd initrd.gz -device virtio-net-device,netdev=net \
                       -drive file=disk.img,format=raw,if=none,id=disk,cache=unsafe \
                       -device virtio-blk-device,drive=disk";
        let mut qemu = Command::new("qemu-system-arm");
        qemu.args(machine.split_whitespace())
            .args(["-netdev", &network]);
        qemu.args(["-append", "console=ttyAMA0 quiet"])
            .current_dir(folder.path());
        let mut guest = Self {
            qemu: Daemon::start(&qemu),
            power_on: qemu,
            ssh_port,
            folder,
        };
        guest.wait_until("true");
        guest
    }

    /// The ssh command, without the host. It reads none of the developer's settings or keys.
    pub fn ssh(&self) -> String {
        let port = self.ssh_port;
        let key = self.folder.file("key");
        let known = self.folder.file("known_hosts");
        format!(
            "ssh -F none -p {port} -i {key} -o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes \
             -o UserKnownHostsFile={known} -o StrictHostKeyChecking=accept-new -o LogLevel=ERROR \
             -o ConnectTimeout=10 -o ServerAliveInterval=5"
        )
    }

    /// Runs a script as root and gives its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        run(&mut self.command(script))
    }

    /// Runs a script again and again until it succeeds, which also waits for ssh to come up.
    #[track_caller]
    pub fn wait_until(&mut self, script: &str) {
        let deadline = Instant::now() + PATIENCE;
        // Most of the tries are made in the guest, since each login costs it a second.
        let tries = format!("for _ in $(seq 20); do {script} && exit; sleep 1; done; false");
        while !self.command(&tries).output().unwrap().status.success() {
            assert!(self.qemu.is_running(), "qemu exited");
            assert!(
                Instant::now() < deadline,
                "gave up waiting in the guest for: {script}"
            );
            sleep(Duration::from_secs(1));
        }
    }

    /// Shuts down in order and boots. qemu exits in between, since it starts much faster than it resets.
    #[track_caller]
    pub fn reboot(&mut self) {
        self.sh("reboot -d 1 </dev/null >/dev/null 2>&1 &");
        wait_until("the guest is down", || !self.qemu.is_running());
        self.boot_again();
    }

    /// Ends qemu, so the guest loses whatever it has not written out, and boots.
    #[track_caller]
    pub fn cut_power(&mut self) {
        self.qemu.stop();
        self.boot_again();
    }

    #[track_caller]
    fn boot_again(&mut self) {
        self.qemu = Daemon::start(&self.power_on);
        self.wait_until("true");
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("ssh");
        command
            .args(self.ssh().split_whitespace().skip(1))
            .arg(LOGIN)
            .stdin(Stdio::null());
        command.arg(format!("PATH=$PATH:/usr/local/bin:/sbin; {script}"));
        command
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let console = self.folder.read("console.log");
            let state = self
                .command("ps; tail -n 30 /run/rowgate-*/log")
                .output()
                .unwrap();
            eprintln!(
                "--- the guest's console:\n{console}\n--- its processes and logs:\n{}",
                text(&state)
            );
        }
    }
}

/// Checks for exit status 0 and gives standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", text(&output));
    String::from_utf8_lossy(&output.stdout)
        .trim_end()
        .to_owned()
}

pub fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}
