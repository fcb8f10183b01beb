# Fails if the running system lies on other disks than the seed. cloud-init finds a seed on any disk, so an old system
# that the firmware boots first would otherwise take the files, and prove an install that has never run.
# It passes where it cannot tell, as on ZFS. Tests give a folder with their own proc and sys.
top=${1:-}

# disks_under FOLDER prints the numbers of the disks that hold a device of sysfs, also through LVM, LUKS or RAID.
disks_under() {
  if [ -e "$1/partition" ]; then
    cat "$1/../dev"
  elif [ -e "$1/device" ]; then
    cat "$1/dev"
  else
    for part in "$1"/slaves/*; do [ ! -e "$part" ] || disks_under "$part"; done
  fi
}

# disks_of MOUNTPOINT
disks_of() {
  device=
  while read -r _ _ number _ at rest; do
    [ "$at" = "$1" ] || continue
    device=$top/sys/dev/block/$number
    # Btrfs has a number of its own, so its source has to tell.
    case $rest in *" - btrfs /dev/"*)
      source=${rest#* - btrfs }
      source=$(readlink -f "$top${source%% *}")
      device=$top/sys/class/block/${source##*/}
      ;;
    esac
  done <"$top/proc/self/mountinfo"
  [ -z "$device" ] || disks_under "$device"
}

system=$(disks_of /)
seed=$(disks_of /run/refit-seed)
[ -z "$system" ] || [ -z "$seed" ] || echo "$system" | grep -qxF "$seed"
