#!/bin/sh
# The second half of a build's COPY, which runs as root in the guest: it moves what has been
# unpacked below STAGE to its place, by Docker's rules.
#
#	copy.sh STAGE SOURCE TARGET OWNER MODE
set -eu
stage=$1 source=$1/${2%/} target=$3 owner=$4 mode=$5

exists() { [ -e "$1" ] || [ -L "$1" ]; }
is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }

# place FROM TO: a folder that is there already keeps its owner and mode, and may be a link.
place() {
	if is_folder "$1" && [ -d "$2" ]; then
		for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
			if exists "$entry"; then place "$entry" "$2/${entry##*/}"; fi
		done
	else
		if exists "$2"; then rm -f "$2"; fi
		mv "$1" "$2"
	fi
}

# The client has sent only what a pattern matches, so the folder above the pattern stands for it.
until exists "$source"; do
	case ${source#"$stage"} in
	*[*?[\{]*) source=${source%/*} ;;
	*) echo "$2 is not among the files that were sent" >&2 && exit 1 ;;
	esac
done

source=${source%/.}
chown -hR "$owner" "$source"
if [ -n "$mode" ] && [ ! -L "$source" ]; then chmod -R "$mode" "$source"; fi
if is_folder "$source"; then
	[ -d "$target" ] || target=${target%/}
elif [ -d "$target" ] || [ -z "${target##*/}" ]; then
	target=${target%/}/${source##*/}
fi
mkdir -p "${target%/*}/"
place "$source" "$target"
rm -rf "$stage"
