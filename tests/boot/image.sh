#!/bin/sh
# Makes the emulated box from Debian's armhf packages: FOLDER/vmlinuz, FOLDER/initrd.gz and FOLDER/disk.img.
# usage: tests/boot/image.sh FOLDER      What is already in FOLDER/root goes on the disk too.
set -eu
out=$(cd "${1:?usage: tests/boot/image.sh FOLDER}" && pwd)
cd "$(dirname "$0")/../.."
. cross/toolchain.sh
PATH=$PATH:/usr/sbin:/sbin
umask 022
need apt-get "the guest is made of Debian 12's packages, so run this on Debian"
need mke2fs "apt install e2fsprogs"
need cpio "apt install cpio"
need fakeroot "apt install fakeroot"

# In the order that they load.
modules="virtio_mmio failover net_failover virtio_net virtio_blk crc32c_generic crc16 mbcache jbd2 ext4"
parts=$ROWGATE_TOOLS/boot-armhf

# A state of its own leaves this machine's architectures alone, and needs no root.
armhf() {
  program=$1
  shift
  "$program" -qq -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work" \
    -o APT::Architecture=armhf -o APT::Architectures=armhf -o APT::Sandbox::User="$(id -un)" "$@"
}

download() (
  work=$parts.part
  rm -rf "$work"
  mkdir -p "$work/lists/partial" "$work/parts/modules"
  cd "$work"
  touch status
  armhf apt-get update
  kernel=$(armhf apt-cache depends linux-image-armmp | awk '/Depends: linux-image/ { print $2 }')
  [ -n "$kernel" ] || fail "apt's sources have no linux-image-armmp for armhf: add Debian 12's"
  armhf apt-get download "$kernel" busybox-static dropbear-bin sqlite3 \
    libc6 libcrypt1 libgcc-s1 libgmp10 libtomcrypt1 libtommath1 zlib1g libreadline8 libsqlite3-0 libtinfo6
  for package in *.deb; do
    case $package in
      linux-image-*) dpkg-deb -x "$package" kernel ;;
      *) dpkg-deb -x "$package" parts/root ;;
    esac
  done
  rm -rf parts/root/usr/share parts/root/usr/lib/*/gconv
  cp kernel/boot/vmlinuz-* parts/vmlinuz
  for module in $modules; do cp "$(find kernel -name "$module.ko")" parts/modules/; done
  rm -rf "$parts"
  mv parts "$parts"
  rm -rf "$work"
)

# An older checkout may have left parts without the SQLite shell.
[ -e "$parts/root/usr/bin/sqlite3" ] || download
cp "$parts/vmlinuz" "$out/"

# The initramfs only loads the drivers, and is freed when the disk takes over.
mkdir -p "$out/initramfs/dev" "$out/initramfs/disk"
cp "$parts/root/bin/busybox" "$parts"/modules/* "$out/initramfs/"
cat >"$out/initramfs/init" <<INIT
#!/busybox sh
for module in $modules; do /busybox insmod /\$module.ko; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 -o ro /dev/vda /disk
/busybox mount --move /dev /disk/dev
exec /busybox switch_root /disk /bin/busybox init
INIT
chmod +x "$out/initramfs/init"
(cd "$out/initramfs" && find . | cpio -o -H newc -R 0:0 --quiet) | gzip -1 >"$out/initrd.gz"

mkdir -p "$out/root"
cp -RP "$parts/root/." tests/boot/root/. "$out/root/"
cd "$out/root"
mkdir -p dev proc sys run tmp sbin var etc/dropbear
ln -s ../run var/run
ln -s busybox bin/sh
# shellcheck disable=SC2016 # for the inner shell to expand
fakeroot sh -c 'chown -R 0:0 . && mke2fs -q -t ext4 -d . "$1" 512M' sh "$out/disk.img" >/dev/null
cd ..
rm -r root initramfs
