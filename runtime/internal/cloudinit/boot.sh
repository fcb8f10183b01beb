# Runs in the guest at every boot, from the seed. It needs no more than busybox.
set -eu
umask 022
cd "${0%/*}"
trap '[ $? = 0 ] || echo "refit: could not put ${target:-its files} in place" >/dev/console' EXIT
. ./settings
state=/var/lib/refit-guest

# cloud-init is told to keep the host keys, but not those that came with an image.
# An image that was taken from another install has that one's state.
new=true
if [ -d $state ] && { [ -z "$install" ] || grep -qsxF "$install" $state/install; }; then new=false; fi
if [ -n "$key" ] && $new && ! sh own-disk; then
  echo "refit: this system is not on the disk that refit installed; have the firmware boot that one, or wipe this one" >/dev/console
  exit 1
fi
if [ "$cloned" = true ] && $new; then rm -f /etc/ssh/ssh_host_*; fi
mkdir -p $state
chmod 700 $state
if [ -n "$install" ] && $new; then echo "$install" >$state/install; fi
[ -s $state/paths ] || head -n 1 paths >$state/paths

# A return to earlier user-data must run it again, so cloud-init forgets that it did.
for seen in /var/lib/cloud/instances/refit-*; do
  [ "${seen##*/}" = "$instance" ] || rm -rf "$seen/sem"
done

units=$(cat paths $state/paths | grep -c /systemd/ || true)

# A user's link must not lead these writes, which are root's, to a place that is not theirs.
drop_traps() {
  [ -n "$1" ] || return 0
  drop_traps "${1%/*}"
  [ -L "$1" ] || return 0
  by=$(stat -c %u "$1")
  [ "$by" = 0 ] || [ "$by" = "$(stat -Lc %u "$1" 2>/dev/null)" ] || rm "$1"
}
grep -h '^/' paths $state/paths | while IFS= read -r listed; do drop_traps "$listed"; done

# likeness FOLDER OF
likeness() {
  mkdir -p "$1"
  chown "$(stat -Lc %u:%g "$2")" "$1"
  chmod "$(stat -Lc %a "$2")" "$1"
}

# What the guest had at a path is kept while refit's file is there, and comes back afterwards.
original() { echo "$state/original-$(printf %s "$1" | sha256sum | cut -c-64)"; }
grep -vxFf paths $state/paths | grep '^/' | sort -r | while IFS= read -r dropped; do
  kept=$(original "$dropped")
  if [ -d "$dropped" ] && [ -d "$kept" ]; then likeness "$dropped" "$kept"; continue; fi
  if [ -d "$dropped" ]; then rmdir "$dropped" 2>/dev/null || true; continue; fi
  rm -f "$dropped"
  if [ -f "$kept" ] || [ -L "$kept" ]; then cp -a "$kept" "$dropped"; fi
done
grep -vxFf $state/paths paths | grep '^/' | while IFS= read -r added; do
  kept=$(original "$added")
  rm -rf "$kept"
  if [ -d "$added" ]; then likeness "$kept" "$added"; continue; fi
  if [ -f "$added" ] || [ -L "$added" ]; then cp -a "$added" "$kept"; fi
done
cp paths $state/paths.new
sync
mv $state/paths.new $state/paths

# make_folder PATH is mkdir -p, and notes what it makes.
made=
make_folder() {
  [ ! -d "$1/" ] || return 0
  make_folder "${1%/*}"
  mkdir "$1"
  made="$made$1
"
}

# folder PATH MODE OWNER
folder() {
  target=$1
  make_folder "$1"
  chown "$3" "$1"
  chmod "$2" "$1"
}

# file PATH MODE OWNER SOURCE SHA256
file() {
  target=$1 draft=${1%/*}/.refit-new
  make_folder "${1%/*}"
  [ ! -d "$1" ]
  rm -f "$draft"
  (umask 077 && set -C && cat "$4" >"$draft")
  chown "$3" "$draft"
  chmod "$2" "$draft"
  mv -f "$draft" "$1"
  [ "$(sha256sum <"$1")" = "$5  -" ]
}

. ./manifest
target=

# Under SELinux a new file has its folder's label, with which a service may not be allowed to read it.
if [ -e /sys/fs/selinux/enforce ]; then
  { printf %s "$made" && grep '^/' paths; } | restorecon -f - || echo "refit: could not label its files for SELinux" >/dev/console
fi
sync

if [ -d /run/systemd/system ] && [ "$units" != 0 ]; then systemctl daemon-reload; fi
if [ -n "$key" ]; then
  target="its proof"
  sh "$PWD/listen"
elif [ -d /run/systemd/system ]; then
  systemctl -q is-active refit-proof || systemd-run --no-block --unit refit-proof sh "$PWD/answer"
else
  setsid sh "$PWD/answer" >/dev/null 2>&1 &
fi
