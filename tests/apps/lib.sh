# shellcheck shell=bash
# What `./dev apps` and `./dev cpython` share: a Debian root full of real programs, and one bundle
# that runs the same under runc and under Picket.
# shellcheck source=build-aux/dev/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../build-aux/dev/lib.sh"

readonly apps_packages=(python3 python3-venv python3-pip libpython3.11-testsuite nodejs npm golang-go
	default-jdk-headless gcc g++ make libc6-dev musl-tools ruby perl git dpkg-dev postgresql
	redis-server nginx-light curl sqlite3 rsync tmux procps lsof strace gdb busybox-static netbase
	iproute2 bsdutils)

apps_setup() {
	[ "$(id -u)" = 0 ] || die 'needs root'
	need runc jq
	root=$(debian_root apps "${apps_packages[@]}")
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
