# shellcheck shell=bash
# What the verbs of ./dev and the end-to-end tests share.
set -euo pipefail

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
build=${PICKET_BUILD:-$top/build}
# Large things that outlive a checkout: root file systems and the peers to measure against.
cache=${PICKET_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/picket}
export PICKET_SOURCE=$top PATH=$build:$PATH:/usr/sbin:/sbin

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

has_apt() { type apt-get dpkg-query >/dev/null 2>&1; }

# need PACKAGE...: installs those of these Debian packages that are missing. On other systems that
# is left to the user, for whom `./dev setup` names them.
need() {
	local package missing=()
	has_apt || return 0
	for package; do
		[ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "installing ${missing[*]}" >&2
	as_root apt-get -qq update >&2 || echo 'apt-get update failed; trying the lists at hand' >&2
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
		install -y --no-install-recommends "${missing[@]}" >/dev/null
}

build_tools=(gcc libc6-dev make autoconf automake pkg-config libseccomp-dev libyajl-dev libcap-dev
	libmount-dev check libssl-dev libarchive-dev libgit2-dev libprotobuf-c-dev protobuf-c-compiler
	libmicrohttpd-dev libnghttp2-dev zlib1g-dev)

need_build_tools() { need "${build_tools[@]}"; }

# Puts Kubernetes and etcd on PATH, if need be from conda-forge. Fails if they cannot be had.
need_kubernetes() {
	PATH=$cache/kubernetes/bin:$PATH
	! type etcd kube-apiserver kube-scheduler kubelet kubectl >/dev/null 2>&1 || return 0
	type micromamba >/dev/null 2>&1 &&
		micromamba create -y -q -p "$cache/kubernetes" -c conda-forge kubernetes-server=1.34 \
			kubernetes-node=1.34 kubernetes-client=1.34 etcd >&2
}

install_packages() {
	mkdir "$1" && cp "$top"/tests/serve/package{,-lock}.json "$1" &&
		npm ci --prefix "$1" --ignore-scripts --no-audit --no-fund
}

# Prints the folder whose node_modules has the packages of tests/serve, installed on first use.
node_packages() {
	type node >/dev/null 2>&1 || need nodejs
	type npm >/dev/null 2>&1 || need npm
	cached_root "$cache/npm-$(sha256sum <"$top/tests/serve/package-lock.json" | cut -c1-8)" install_packages
}

# cached_root PATH COMMAND...: prints PATH, having had COMMAND fill it if it was not there.
cached_root() {
	mkdir -p "$cache"
	(
		flock 9
		[ ! -d "$1" ] || exit 0
		echo "making $1" >&2
		as_root rm -rf --one-file-system "$1.part"
		"$2" "$1.part" "${@:3}" >"$1.log" 2>&1 || die "that failed: see $1.log"
		as_root mv "$1.part" "$1"
	) 9>"$1.lock" && echo "$1"
}

# The Debian mirror that this machine uses, if it uses one.
debian_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . ||
		echo http://deb.debian.org/debian
}

# How this machine's apt is set to talk to that mirror, for the apt of a new root.
mirror_settings() { apt-config dump Acquire::{http,https,Check-Date,Check-Valid-Until}; }

bootstrap_root() {
	need debootstrap debian-archive-keyring &&
		as_root unshare --mount debootstrap --variant=minbase --include=ca-certificates "$2" "$1" \
			"$(debian_mirror)"
}

# debootstrap cannot order many packages or follow virtual ones, so apt adds them to a base.
extend_root() {
	local base
	base=$(cached_root "$cache/base${RELEASE:+-$RELEASE}" bootstrap_root "${RELEASE:-bookworm}") &&
		as_root cp -a "$base/." "$1" &&
		as_root cp -L /etc/resolv.conf /etc/hosts "$1/etc/" &&
		mirror_settings | as_root tee "$1/etc/apt/apt.conf.d/host" &&
		printf '#!/bin/sh\nexit 101\n' | as_root install /dev/stdin "$1/usr/sbin/policy-rc.d" &&
		as_root mkdir -p "$1"/{work,opt/tests} || return
	# shellcheck disable=SC2016
	as_root env DEBIAN_FRONTEND=noninteractive LC_ALL=C unshare --pid --fork --mount-proc --root "$1" \
		sh -c 'apt-get update && apt-get install -y --no-install-recommends \
			-o Dpkg::Options::=--force-unsafe-io "$@" && apt-get clean' sh "${@:2}"
}

# debian_root NAME PACKAGE...: prints the path of a Debian 12 root file system with these packages,
# made on first use. Leave it unchanged: run it read-only or under an overlay. $RELEASE names
# another Debian.
debian_root() {
	cached_root "$cache/$1${RELEASE:+-$RELEASE}-$(sha256sum <<<"${*:2}" | cut -c1-8)" extend_root "${@:2}"
}

# later_apt FOLDER RELEASE: sets $options, which make apt keep its files in that folder, know only
# that Debian, and take nothing to be installed.
later_apt() {
	options=(-qq -o "Dir::Etc::SourceList=$1/sources.list" -o "Dir::Etc::SourceParts=$1/none"
		-o "Dir::State=$1" -o "Dir::State::status=$1/status" -o "Dir::Cache=$1"
		-o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3)
	need debian-archive-keyring && mkdir -p "$1"/{{lists,archives}/partial,none} && : >"$1/status" || return
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $2 main" \
		>"$1/sources.list"
	apt-get "${options[@]}" update
}

unpack_package() {
	local deb options apt=$1/apt
	later_apt "$apt" "$2" || return
	(
		cd "$apt" || exit
		# A kernel's package has its version in its name, and another depends on it.
		mapfile -t kernels < <(apt-cache "${options[@]}" depends "$3" |
			awk '/Depends: linux-image/ { print $2 }')
		apt-get "${options[@]}" download "$3" "${kernels[@]}"
	) || return
	for deb in "$apt"/*.deb; do dpkg-deb --extract "$deb" "$1" || return; done
	rm -r "$apt"
}

# debian_package RELEASE PACKAGE: prints the path of a folder in which that package of that Debian
# is unpacked. Nothing is installed.
debian_package() { cached_root "$cache/$2-$1" unpack_package "$@"; }

# The root in which the jobs of tests/bench/job run.
job_root() {
	debian_root jobs python3 python3-numpy python3-venv python3-pip gcc g++ make libc6-dev git \
		sqlite3 nodejs npm redis-server curl ca-certificates procps iproute2 iperf3 util-linux
}

prepare_wide_root() {
	extend_root "$@" && as_root install -D "$top/tests/bench/wide-job" -t "$1/opt/wide" &&
		as_root env HOME=/tmp LC_ALL=C unshare --net --pid --fork --mount-proc --root "$1" /opt/wide/wide-job prepare
}

# The root in which the jobs of tests/bench/wide-job run, with what they build beforehand.
wide_root() {
	local sum
	sum=$(sed -n '/^prepare()/,/^}/p' "$top/tests/bench/wide-job" | sha256sum | cut -c1-8)
	cached_root "$cache/wide-$sum" prepare_wide_root python3 golang-go gcc libc6-dev busybox-static \
		postgresql default-jdk-headless ripgrep fakeroot esbuild
}

# The root of tests/manual/machine: the build tools, systemd and the engines, and no Picket.
machine_root() {
	debian_root machine "${build_tools[@]}" ccache git systemd dbus-user-session libpam-systemd sudo \
		man-db curl jq xxd openssl python3 time gdb iproute2 iptables procps podman uidmap \
		slirp4netns containernetworking-plugins criu containerd runc docker.io skopeo
}

# build_sanitized TARGET...: builds into ./build-sanitize, with ASan, UBSan and fuzzing coverage.
build_sanitized() {
	local compiler=clang
	need clang libclang-rt-dev
	! type ccache >/dev/null 2>&1 || compiler='ccache clang'
	PICKET_BUILD=$top/build-sanitize PICKET_CONFIGURE="--enable-sanitizers --disable-werror \
		CC='$compiler' CFLAGS='-O1 -gline-tables-only -w -fsanitize=fuzzer-no-link'" "$top/dev" build "$@"
}
