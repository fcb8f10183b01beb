# Has the script prove answer each connection to the proof's port. boot runs it once the files are in place.
set -eu
cd "${0%/*}"
. ./settings

if [ ! -d /run/systemd/system ]; then
  command -v busybox >/dev/null || { echo "refit: its proof needs systemd or busybox" >/dev/console && exit; }
  setsid busybox nc -ll -p "$port" -e /bin/sh "$PWD/prove" </dev/null >/dev/null 2>&1 &
  exit
fi

# With a limit on triggers, a burst of connections would close the port until the next boot.
cat >/run/systemd/system/refit-proof.socket <<END
[Unit]
Description=Port on which this machine proves its install to refit

[Socket]
ListenStream=$port
BindIPv6Only=both
Accept=yes
MaxConnections=64
MaxConnectionsPerSource=8
TriggerLimitIntervalSec=0
END

# A question leaves nothing behind, neither a failed unit nor lines in the journal.
cat >/run/systemd/system/refit-proof@.service <<END
[Unit]
Description=Proof of this machine's install for refit
CollectMode=inactive-or-failed

[Service]
ExecStart=-/bin/sh $PWD/prove
StandardInput=socket
StandardError=null
RuntimeMaxSec=20
LogLevelMax=notice
END

# The socket comes after sysinit.target, which waits for cloud-init and so for this script.
systemctl start --no-block refit-proof.socket
