# This runs as root on the host, after lines that set $prefix, $folders and $serve and define build(), which gives
# the operator's build of refit for a platform. It finds a refit, or takes one from standard input, and runs it.
# The braces have the shell read all of it first, so that what follows on standard input is left for refit.
{
	say() { printf 'refit-ssh: %s %s\n' "$1" "${2-}"; }
	say root
	cd / && umask 022
	# sudo may pass on the user's PATH, of which only root's own folders are kept.
	IFS=:
	kept=
	for folder in $PATH; do
		[ -O "$folder" ] && kept=$kept$folder:
	done
	PATH=$kept$folders
	link=$prefix/bin/refit

	# One that somebody has installed comes first.
	if [ -L "$link" ]; then
		case $(readlink "$link") in "$prefix"/lib/refit/refit-*) brought=$link ;; esac
	fi
	for folder in $prefix/bin $PATH; do
		if [ -f "$folder/refit" ] && [ -x "$folder/refit" ] && ! [ "$folder/refit" -ef "${brought-}" ]; then
			say running "$folder/refit"
			exec "$folder/refit" "$serve"
		fi
	done
	unset IFS

	platform=$(uname -sm)
	copy=$prefix/lib/refit/refit-$(build "$platform")
	case $copy in *-) copy=${brought-} ;; esac # with none to send, an earlier one will do
	if [ -x "$copy" ]; then
		say running "$copy"
		exec "$copy" "$serve" --brought
	fi

	say missing "$platform"
	read -r size sum || exit 1
	copy=$(mktemp "$prefix/bin/.refit.XXXXXX") || exit 1
	trap 'rm -f "$copy"' EXIT
	trap 'exit 1' HUP INT TERM PIPE
	say waiting
	head -c "$size" >"$copy" || exit 1
	if [ "$(sha256sum <"$copy")" != "$sum  -" ]; then
		echo "what arrived has another checksum" >&2
		exit 1
	fi
	chmod 700 "$copy" && "$copy" version >/dev/null || exit 1
	say running
	exec "$copy" "$serve" --brought --temporary
}
