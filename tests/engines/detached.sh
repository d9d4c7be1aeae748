#!/bin/bash
# A detached sandbox outlives the service or login that started it, and a shutdown ends it in order.
# It runs itself under the systemd and logind of tests/manual/machine.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/../e2e/lib.sh"
needs_root

if [ "$top" != /src ]; then
	layer=$(mktemp -dp /var/tmp)
	trap 'rm -rf "$layer"' EXIT
	chmod 755 "$layer"
	busybox_root "$layer/box"
	mkdir -p "$layer"/{src/build,etc/systemd/logind.conf.d}
	(cd "$top" && cp --parents build-aux/dev/lib.sh tests/e2e/lib.sh tests/engines/detached.sh "$layer/src")
	cp "$build"/{picket,picket-*,oci-run} "$layer/src/build"
	printf '%s\n' '[Login]' UserStopDelaySec=0 >"$layer/etc/systemd/logind.conf.d/test.conf"
	"$top/tests/manual/machine" "$layer" root /src/tests/engines/detached.sh "$@"
	exit
fi

# in_service USER [OPTION...] COMMAND...: returns when the service has ended.
in_service() { systemd-run --quiet --pipe --wait --uid "$1" --same-dir --setenv "PATH=$PATH" "${@:2}"; }
in_login() { in_service "$1" --property PAMName=login "${@:2}"; }

# start USER LAUNCHER...: starts a sandbox that notes a SIGTERM.
start() {
	chown "$1" .
	"${@:2}" oci-run --root state --data-root data --name box --detach --rootfs /box --changes changes.tar \
		--audit log "${options[@]}" -- \
		sh -c 'trap "echo told >/told; exit" TERM; echo work >/work; sleep 1d & wait' 2>said
	eq "$(<said)" ''
}

as_owner() { runuser -u "$(stat -c %U .)" -- picket --root state --data-root data "$@"; }
is_stopped() { [[ $(as_owner list) == *stopped* ]]; }

still_runs() {
	sleep 3 # longer than an orderly end takes
	eq "$(as_owner exec box cat /work)" work
}

ended_in_order() {
	retry 30 is_stopped
	eq "$(tar -xOf changes.tar --wildcards '*work') $(tar -xOf changes.tar --wildcards '*told')" 'work told'
	picket audit verify log
	as_owner delete box
}

test_it_outlives_a_service() {
	start root in_service root
	still_runs
	systemctl stop 'picket-warden-*.scope'
	ended_in_order
}

# With no cgroup of their own, the sentry and the guests are in the scope, and get its SIGTERM too.
test_it_outlives_a_service_without_limits() {
	options=(--memory max --pids max)
	test_it_outlives_a_service
}

test_it_outlives_a_login_of_root() {
	start root in_login root
	still_runs
	systemctl stop 'picket-warden-*.scope'
	ended_in_order
}

# The user's own systemd ends with their last login, so its scope would be no refuge.
test_it_outlives_the_last_login_of_a_user() {
	start reader in_login reader
	still_runs
	systemctl stop "user-$(id -u reader).slice"
	ended_in_order
}

test_it_outlives_all_that_a_lingering_user_started() {
	local launcher
	loginctl enable-linger reader
	for launcher in env 'systemd-run --user --quiet --pipe --wait --same-dir --setenv PATH'; do
		# shellcheck disable=SC2086
		start reader in_login reader $launcher
		loginctl list-sessions --no-legend | awk '$3 == "reader" { print $1 }' |
			xargs -r loginctl terminate-session
		still_runs
		systemctl stop "user@$(id -u reader).service"
		ended_in_order
		rm changes.tar log
		systemctl start "user@$(id -u reader).service"
	done
	loginctl disable-linger reader
}

test_a_service_with_nowhere_to_go_is_told() {
	chown nobody .
	has "$(in_service nobody oci-run --root state --data-root data --name box --detach --rootfs /box \
		-- sleep 1d 2>&1)" 'it will end with this login or service'
}

run_tests "$@"
