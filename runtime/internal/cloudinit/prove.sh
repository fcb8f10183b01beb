# Answers one question from the network, on its standard input and output. It lives only on the seed, and is
# started only once the seed's files are in place. The key goes only to echo, which is part of the shell, so
# that no list of processes shows it.
exec 2>/dev/null
export LC_ALL=C
. "${0%/*}/settings"

# The question is a line of 32 hex digits.
nonce=$(timeout 5 head -c 33)
case $nonce in *[!0-9a-f]*) exit 0 ;; esac
[ ${#nonce} = 32 ] || exit 0

read -r boot </proc/sys/kernel/random/boot_id
read -r uptime _ </proc/uptime
inner=$(echo "$key $nonce $boot $uptime $proof" | sha256sum)
outer=$(echo "$key ${inner%% *}" | sha256sum)
echo "refit-proof-1 $boot $uptime ${outer%% *}"
