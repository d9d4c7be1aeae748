# shellcheck shell=bash
# What the tests under real engines share. An engine runs in namespaces and a cgroup of its own,
# with private /run, /var/lib and /var/log, and no route out.
#
# RUNTIME=runc tries the same tests on another runtime; those of Picket's own features then skip.
# LATER_ENGINES names the folder of engines that `./dev engines` has unpacked.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

runtime=$(type -P "${RUNTIME:-picket}") || die "${RUNTIME:-picket} is not built"
# shellcheck disable=SC2034
readonly image=localhost/busybox:1

needs_picket() { [ "${runtime##*/}" = picket ] || skip "only Picket has this"; }

# major PROGRAM: prints the first number of its version.
major() { "$1" --version | grep -Eo '[0-9]+\.[0-9]+' | sed -n '1s/\..*//p'; }

# prints PART COMMAND...
prints() { [[ $("${@:2}" 2>&1) == *"$1"* ]]; }

# longer_than LINES FILE
longer_than() { (($(wc -l <"$2") > $1)); }

# A guest's command that prints "sized-2" once the size of on_terminal has reached it.
# shellcheck disable=SC2016,SC2034
readonly await_size='test -t 0 && until [ "$(stty size)" = "30 100" ]; do sleep 0.1; done && echo sized-$((1 + 1))'

# on_terminal LINE: runs a command line on a terminal of 30 rows and 100 columns.
on_terminal() {
	rm -f keyboard && mkfifo keyboard
	script -qec "stty rows 30 cols 100; $1" /dev/null <>keyboard | tr -d '\r'
}

# Prints "MOUNT CONTROLLERS OWN-PATH" for each cgroup hierarchy; v2 has "-" for its controllers.
hierarchies() {
	local controllers own mount
	while IFS=: read -r _ controllers own; do
		if [ -n "$controllers" ]; then
			mount=$(findmnt -nf -t cgroup -O "$controllers" -o TARGET) || continue
		else
			mount=$(findmnt -nf -t cgroup2 -o TARGET) || continue
		fi
		echo "$mount ${controllers:--} ${own%/}"
	done </proc/self/cgroup
}

remove_cgroup() {
	find "$1" -depth -type d -exec rmdir {} + 2>/dev/null
	[ ! -d "$1" ]
}

engine_clean_up() {
	local folder
	[ -z "${inner:-}" ] || kill -KILL "$inner" 2>/dev/null || true
	for folder in "${cgroups[@]}"; do
		retry 20 remove_cgroup "$folder" || true
	done
	[ -z "${KEEP_LOGS:-}" ] || cp -r "$work/logs" "$KEEP_LOGS"
	rm -rf --one-file-system "$work"
}

# engine_start COMMAND...: starts it as pid 1 of new namespaces whose root cgroup is made for it.
# It ends when this shell does.
engine_start() {
	local mount controllers own folder
	cgroups=()
	work=$(mktemp -d)
	trap engine_clean_up EXIT
	chmod 755 "$work"
	mkdir "$work/logs"
	hierarchies >"$work/hierarchies"
	while read -r mount controllers own; do
		# On v2, only a cgroup without processes can hand controllers down.
		[ "$mount" != /sys/fs/cgroup ] || own=
		folder=$mount$own/picket-test-${work##*.}
		mkdir "$folder"
		cgroups+=("$folder")
		if [[ ,$controllers, == *,cpuset,* ]]; then
			cat "$folder/../cpuset.cpus" >"$folder/cpuset.cpus"
			cat "$folder/../cpuset.mems" >"$folder/cpuset.mems"
		fi
	done <"$work/hierarchies"
	(
		for folder in "${cgroups[@]}"; do echo 0 >"$folder/cgroup.procs"; done
		ENGINE_WORK=$work exec unshare --mount --net --pid --uts --ipc --cgroup --fork \
			--kill-child --mount-proc "$@"
	) </dev/null &
	inner=$!
}

# Runs the script again in that way, and exits with its status.
engine_launch() {
	local code=0
	engine_start "$0" "$@"
	wait "$inner" || code=$?
	inner=
	exit "$code"
}

remount_cgroups() {
	local mount controllers
	umount -R /sys
	mount -t sysfs sysfs /sys
	mount -o remount,bind,ro /sys
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	while read -r mount controllers _; do
		mkdir -p "$mount"
		case $controllers in
		-) mount -t cgroup2 cgroup2 "$mount" ;;
		name=*) mount -t cgroup -o "none,$controllers" cgroup "$mount" ;;
		*) mount -t cgroup -o "$controllers" cgroup "$mount" ;;
		esac
		[[ $controllers != *,* ]] || for controllers in ${controllers//,/ }; do
			ln -s "$mount" "/sys/fs/cgroup/$controllers"
		done
	done <"$work/hierarchies"
	[ -e /sys/fs/cgroup/cgroup.controllers ] || return 0
	mkdir /sys/fs/cgroup/tests
	echo 1 >/sys/fs/cgroup/tests/cgroup.procs
	sed 's/[a-z_]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
}

# No engine may change a sysctl of the host: all but net/ become read-only. A user namespace can
# mount procfs only while one is wholly in view, hence the spare.
protect_sysctls() {
	mkdir -m 700 /run/spare
	mkdir /run/spare/proc
	mount -t proc proc /run/spare/proc
	mount --bind /proc/sys /proc/sys
	mount -o remount,bind,ro /proc/sys
	mount --bind /run/spare/proc/sys/net /proc/sys/net
}

# engine_isolate "$@": returns inside, in $work, with a busybox layer.tar and an /etc of its own.
engine_isolate() {
	local folder
	needs_root
	[ -n "${ENGINE_WORK:-}" ] || {
		need busybox-static jq curl iproute2 bsdutils
		engine_launch "$@"
	}
	work=$ENGINE_WORK
	cd "$work" || exit
	busybox_root rootfs
	mkdir rootfs/www
	echo served >rootfs/www/index.html
	printf '#!/bin/sh\ntrap "exit 0" TERM INT\nwhile :; do sleep 3600 & wait; done\n' >rootfs/bin/pause
	chmod 755 rootfs/bin/pause
	tar -C rootfs -cf layer.tar .

	hostname node
	ip link set lo up
	mount -t tmpfs -o mode=755 tmpfs /run
	mount -t tmpfs tmpfs /dev/shm
	for folder in /var/lib /var/log /var/cache; do
		mkdir -p "private$folder"
		mount --bind "private$folder" "$folder"
	done
	mkdir etc etc.work home programs
	mount -t overlay -o "lowerdir=/etc,upperdir=$work/etc,workdir=$work/etc.work" overlay /etc
	rm -rf /etc/picket
	# An ordinary user may be unable to reach the checkout.
	mount --bind "${runtime%/*}" programs
	runtime=$work/programs/${runtime##*/}
	if [ -n "${LATER_ENGINES:-}" ]; then
		mount --mkdir --bind "$LATER_ENGINES" /run/engines
		PATH=/run/engines/programs:$PATH
	fi
	remount_cgroups
	protect_sysctls
	mount --make-rshared /
	mkdir -m 1777 tmp
	export HOME=$work/home TMPDIR=$work/tmp
	unset XDG_RUNTIME_DIR XDG_CONFIG_HOME XDG_DATA_HOME {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
}

# image_archive NAME COMMAND: prints a docker-archive of the busybox layer.
image_archive() {
	local digest
	digest=$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)
	jq -n --arg command "$2" --arg id "sha256:$digest" '{architecture: "amd64", os: "linux",
		config: {Env: ["PATH=/bin"], Cmd: [$command]}, rootfs: {type: "layers", diff_ids: [$id]}}' \
		>"$work/image.json"
	jq -n --arg name "$1" '[{Config: "image.json", RepoTags: [$name], Layers: ["layer.tar"]}]' \
		>"$work/manifest.json"
	tar -C "$work" -c manifest.json image.json layer.tar
}

start_containerd() {
	setsid containerd --config "$work/containerd.toml" >>"$work/logs/containerd" 2>&1 &
	echo $! >"$work/containerd.pid"
	disown
	retry 30 test -S /run/containerd/containerd.sock
	retry 30 prints Server ctr version
}

# serve ADDRESS: a mock web server on port 80 of a new local address. It logs to $work/ADDRESS.log.
serve() {
	ip address add "$1/32" dev lo
	setsid busybox httpd -f -v -p "$1:80" -h "$work/rootfs/www" 2>"$work/$1.log" &
	disown
	retry 10 prints "$1:80" ss -ltn
}
