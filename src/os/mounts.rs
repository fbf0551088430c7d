//! Whether a folder's files live in memory, from Linux's table of mounts.

use std::path::Path;

/// Whether the folder's files live in memory. False wherever that cannot be told.
pub fn is_in_memory(folder: &Path) -> bool {
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let mount_of = |folder: &Path| Mount::find(&table, &device_of(folder)?);
    let Some(mount) = mount_of(folder) else {
        return false;
    };
    match mount.upper_folder() {
        Some(upper) => mount_of(Path::new(upper)).is_some_and(|mount| mount.is_memory()),
        None => mount.is_memory(),
    }
}

/// The folder's device as the table spells it, such as `8:1`.
#[cfg(target_os = "linux")]
fn device_of(folder: &Path) -> Option<String> {
    let (device, _) = super::identity(&folder.metadata().ok()?);
    Some(format!(
        "{}:{}",
        rustix::fs::major(device),
        rustix::fs::minor(device)
    ))
}

#[cfg(not(target_os = "linux"))]
fn device_of(_folder: &Path) -> Option<String> {
    None
}

/// The end of one line of the table.
struct Mount<'a> {
    file_system: &'a str,
    source: &'a str,
    options: &'a str,
}

impl<'a> Mount<'a> {
    fn find(table: &'a str, device: &str) -> Option<Self> {
        const DEVICE_FIELD: usize = 2;
        let is_meant = |line: &&str| line.split(' ').nth(DEVICE_FIELD) == Some(device);
        let line = table.lines().find(is_meant)?;
        // A dash ends the optional fields, whose number varies.
        let (_, after_dash) = line.split_once(" - ")?;
        let mut fields = after_dash.split(' ');
        Some(Self {
            file_system: fields.next()?,
            source: fields.next()?,
            options: fields.next()?,
        })
    }

    fn is_memory(&self) -> bool {
        matches!(self.file_system, "tmpfs" | "ramfs" | "rootfs" | "devtmpfs")
            || ["/dev/zram", "/dev/ram"]
                .iter()
                .any(|device| self.source.starts_with(device))
    }

    /// Where an overlay, which is how many boxes protect their root, keeps new files.
    fn upper_folder(&self) -> Option<&'a str> {
        self.options
            .split(',')
            .find_map(|option| option.strip_prefix("upperdir="))
    }
}

#[cfg(test)]
mod tests {
    use super::Mount;

    const TABLE: &str = "\
21 1 179:2 / /lower ro,relatime shared:1 - ext4 /dev/mmcblk0p2 ro
22 1 0:20 / /media/root-rw rw - tmpfs tmpfs-root rw,size=4096k
23 1 0:21 / / rw shared:2 master:1 - overlay overlayroot rw,lowerdir=/lower,upperdir=/media/root-rw/overlay,workdir=/w
24 23 254:0 / /var/tmp rw - ext4 /dev/zram0 rw";

    #[test]
    fn tells_memory_from_disk() {
        let mount = |device| Mount::find(TABLE, device).unwrap();
        assert!(!mount("179:2").is_memory());
        assert!(mount("0:20").is_memory());
        assert!(mount("254:0").is_memory());
        assert_eq!(mount("0:21").upper_folder(), Some("/media/root-rw/overlay"));
        assert_eq!(mount("179:2").upper_folder(), None);
        assert!(Mount::find(TABLE, "8:1").is_none());
    }
}
