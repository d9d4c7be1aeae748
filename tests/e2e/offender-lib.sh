# shellcheck shell=bash
# Runs at the memory limit, in which only the offender may suffer. $root must have hog in it.
# shellcheck disable=SC2154,SC2016 # the caller sets that; the guests' shells expand these

# Each is a script, and then what it must print. Buffers are refused before the limit is reached.
readonly offenders=(
	'hog touch 200; echo $?#137'
	'hog threads 200; echo $?#137'
	'hog read 200; echo $?#137'
	'hog map 200; echo $?#137'
	'hog touch 200 & hog read 200; wait $!; echo $?#137'
	'mkfifo /tmp/in /tmp/out; hog touch 40 <>/tmp/in >/tmp/out &
		{ read -r _; hog touch 28; cat; } </tmp/out; wait $!; echo $?#28 137'
	'[ "$(hog unix 200)" -lt 64 ] && echo refused#refused'
	'[ "$(hog tcp 200)" -lt 64 ] && echo refused#refused'
	'hog write 30 /tmp/file; hog write 10 /dev/shm/file; [ "$(hog pipes 200)" -lt 24 ] && echo refused#30 10 refused'
)

# Pid 1 and two others are idle. One more keeps asking for a little memory.
readonly bystanders='sleep 4001 & sleep 4002 & while hog touch 1 >/dev/null; do usleep 2000; done & exec sleep 4003'

# only_the_offender_suffers ID OFFENDER
only_the_offender_suffers() {
	local got
	oci-run --rootfs "$root" --name "$1" --detach --overlay memory --memory 64M --pids 50 -- sh -c "$bystanders" >/dev/null
	got=$(picket exec --timeout 100s "$1" sh -c "ulimit -n 4096; ${2%#*}" 2>offender.log | xargs) || true
	got+=/$(picket exec "$1" sh -c 'ps -o ppid,args | grep -c "^ *[01] \(sleep 400\|sh -c sleep\)"') || true
	picket delete --force "$1"
	[ "$got" = "${2##*#}/4" ] || fail "${2%#*}: got [$got], wanted [${2##*#}/4]: $(<offender.log)"
}

# offend ID RUNS: takes the offenders in turn.
offend() {
	local run failures=0
	for ((run = 0; run < $2; run++)); do
		only_the_offender_suffers "$1" "${offenders[run % ${#offenders[@]}]}" || failures=$((failures + 1))
	done
	eq "$failures failed of $2" "0 failed of $2"
}
