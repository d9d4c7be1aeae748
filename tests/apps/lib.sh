# shellcheck shell=bash
# What `./dev apps` and `./dev cpython` share: a Debian root full of real programs, and one bundle
# that runs the same under runc and under Picket.
# shellcheck source=build-aux/dev/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../build-aux/dev/lib.sh"

readonly apps_packages=(python3 python3-venv python3-pip libpython3.11-testsuite nodejs npm golang-go
	default-jdk-headless gcc g++ make libc6-dev musl-tools ruby perl git dpkg-dev postgresql
	redis-server nginx-light curl sqlite3 rsync tmux procps lsof strace gdb busybox-static netbase
	iproute2 bsdutils)

# Prints the root's path. debootstrap cannot order so many packages, so apt adds them to a base.
apps_root() {
	local base root
	base=$(debian_root base ca-certificates)
	root=$cache/apps-$(sha256sum <<<"${apps_packages[*]}" | cut -c1-8)
	(
		flock 9
		[ ! -d "$root" ] || exit 0
		echo "making $root" >&2
		rm -rf --one-file-system "$root.part"
		cp -a "$base" "$root.part"
		cp -L /etc/resolv.conf /etc/hosts "$root.part/etc/"
		apt-config dump Acquire::http Acquire::https >"$root.part/etc/apt/apt.conf.d/host"
		printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root.part/usr/sbin/policy-rc.d"
		# shellcheck disable=SC2016
		DEBIAN_FRONTEND=noninteractive LC_ALL=C unshare --pid --fork --mount-proc --root "$root.part" \
			sh -c 'apt-get update && apt-get install -y --no-install-recommends \
				-o Dpkg::Options::=--force-unsafe-io "$@" && apt-get clean' \
			sh "${apps_packages[@]}" >"$root.log" 2>&1 || die "apt-get failed: see $root.log"
		mkdir -p "$root.part"/{work,opt/tests}
		mv "$root.part" "$root"
	) 9>"$root.lock" || return
	echo "$root"
}

apps_setup() {
	[ "$(id -u)" = 0 ] || die 'needs root'
	need runc jq
	root=$(apps_root)
	scratch=$(mktemp -d)
	trap 'rm -rf --one-file-system "$scratch"' EXIT
	chmod 755 "$scratch"
}

# make_bundle FOLDER PLACE COMMAND...: /work is on PLACE, which is hostfs, tmpfs or overlay. The
# container has podman's default capabilities, and a network of loopback alone.
make_bundle() {
	mkdir -p "$1/work"
	runc spec --bundle "$1"
	jq --arg root "$root" --arg place "$2" --arg work "$1/work" --arg tests "$top/tests" '
		def memory($at): {destination: $at, type: "tmpfs", source: "tmpfs", options: ["mode=1777"]};
		def bind($at; $from; $mode): {destination: $at, type: "bind", source: $from,
			options: ["bind", $mode]};
		("CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID" +
			" SYS_CHROOT" | split(" ") | map("CAP_" + .)) as $caps
		| .root = {path: $root, readonly: ($place != "overlay")}
		| .hostname = "localhost"
		| .process += {terminal: false, args: $ARGS.positional, cwd: "/work", noNewPrivileges: false,
			capabilities: {bounding: $caps, effective: $caps, permitted: $caps}}
		| .process.env += ["HOME=/work", "LANG=C.UTF-8"]
		| .mounts += [memory("/tmp"), memory("/run"), bind("/opt/tests"; $tests; "ro")]
			+ {hostfs: [bind("/work"; $work; "rw")], tmpfs: [memory("/work")], overlay: []}[$place]
	' "$1/config.json" --args -- "${@:3}" >"$1/edited.json"
	mv "$1/edited.json" "$1/config.json"
}

# run_in RUNTIME PLACE SECONDS COMMAND...
run_in() {
	local bundle runtime status=0
	bundle=$(mktemp -d "$scratch/XXXXXX")
	make_bundle "$bundle" "$2" "${@:4}"
	runtime=("$1" --root "$scratch/state")
	[ "$2" != overlay ] || runtime+=(--overlay memory)
	timeout -s KILL "$3" "${runtime[@]}" run --bundle "$bundle" "apps-${bundle##*/}" </dev/null ||
		status=$?
	"${runtime[@]}" delete --force "apps-${bundle##*/}" >/dev/null 2>&1 || true
	rm -rf --one-file-system "$bundle"
	return "$status"
}
