#!/usr/bin/env bash
# guest.sh LINUX FOLDER SCRATCH BINARY COUNT
# Boots the kernel unpacked in LINUX, with the COUNT probes that listen at SCRATCH/probeN, and runs FOLDER/jobs there.
set -euo pipefail
linux=$1 folder=$2 scratch=$3 binary=$4 count=$5
root=$scratch/root
mkdir -p "$root"/{bin,dev,proc,sys,tmp,usr/bin,usr/share}
cp -r "$folder" "$root/work"
cp -r /usr/share/openocd "$root/usr/share/"
cp /bin/busybox "$root/bin/"
for program in /usr/bin/openocd /usr/bin/st-flash "$binary"; do
  cp "$program" "$root/usr/bin/"
  ldd "$program" | grep -o '/[^ ]*' | xargs cp -n -L --parents -t "$root" || true
done
find "$linux" -name '*.ko' -exec cp -t "$root" {} +

cat >"$root/init" <<INIT
#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/tmp
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
for module in usb-common usbcore xhci-hcd xhci-pci; do insmod /\$module.ko; done
while [ \$(ls /sys/bus/usb/devices | grep -c '^1-.*:') -lt $count ]; do sleep 0.2; done
cd /work; sh jobs; poweroff -f
INIT
chmod +x "$root/init"
(cd "$root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$scratch/initrd"

devices=()
for ((index = 0; index < count; index++)); do
  devices+=(-chardev "socket,id=probe$index,path=$scratch/probe$index" -device "usb-redir,chardev=probe$index")
done
exec timeout 280 qemu-system-x86_64 -m 1024 -nodefaults -display none -serial stdio -no-reboot \
  -kernel "$linux"/boot/vmlinuz-* -initrd "$scratch/initrd" -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
  -device "qemu-xhci,p2=$count,p3=0" "${devices[@]}"
