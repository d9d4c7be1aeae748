#!/bin/bash
# Steering a sandbox that runs: `picket update` and `picket port`, against mock servers.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 curl iproute2 openssl jq procps
isolate "$@"
world_start
cp "$top"/tests/e2e/network/{busy,client}.py "$world/share/"
echo first-s3cret >"$world/token"
export SSL_CERT_FILE=$world/ca.pem
link=host

# start SETTINGS... [-- COMMAND...]: starts the sandbox `box` where $link says, until the test ends.
start() {
	trap 'picket delete --force box' EXIT
	if [ "$link" = host ]; then
		oci-run --mount "$world/share:/mnt" --workdir /tmp --name box --detach "$@" >/dev/null
	else
		bundle_write bundle box sleep 600
		picket --link "$link" "$@" run --detach --bundle bundle box >/dev/null
	fi
}

inside() { picket exec box python3 -S /mnt/probe.py "$@"; }
client() { picket exec box python3 -S /mnt/client.py "$@"; }
is_stopped() { [ "$(picket state box | jq -r .status)" = stopped ]; }

# refused WORDS ARGUMENTS...: picket must fail, and say so.
refused() {
	eq "$(status picket "${@:2}" 2>said)" 1
	has "$(<said)" "$1"
}

stop() {
	picket kill box KILL
	retry 20 is_stopped
}

each_revoked_host_gets_no_further_byte() {
	local port opened=() closed=() watcher wide
	for port in 7100 7101 7443 7444; do
		opened+=(--allow "good.test:$port")
		closed+=(--revoke "good.test:$port")
	done
	start --audit "$PWD/log" --audit-level effects
	picket update "${opened[@]}" --allow udp://192.0.2.1:7100 --allow 192.0.2.2:7 \
		--secret="TOKEN=$world/token@good.test:"{7443,7444} box
	ip netns exec world /usr/bin/python3 "$world/share/busy.py" watch "$world/server.pem" 110 \
		picket update "${closed[@]}" --revoke udp://192.0.2.1:7100 box >watched &
	watcher=$!
	retry 20 grep -q ready watched
	picket exec box python3 -S /mnt/busy.py send plain=70 secure=20 left=5 secure-left=5 udp=1 >wide &
	wide=$!
	eq "$(picket exec --allow good.test:7100 box python3 -S /mnt/busy.py send plain=10)" plain:cut
	wait "$watcher"
	wait "$wide"
	eq "$(tail -n 1 watched)" 'open 0 of 110 bytes 0 datagrams 0'
	eq "$(<wide)" 'plain:cut secure:cut udp:EACCES'
	eq "$(inside 'lookup good.test' 'connect 192.0.2.1 7100' 'talk 192.0.2.2 7')" 'NXDOMAIN EACCES ping'
	picket delete --force box
	eq "$(jq -c 'select(.type == "update") | [(.allow, .revoke, .secret) | length]' log | xargs)" '[6,0,2] [0,5,0]'
	eq "$(jq 'select(.type == "flow" and .rule == "its rule was revoked" and (.port == 7100 or .port == 7443)) | 1' log | wc -l)" 100
	lacks "$(<log)" s3cret
	has "$(picket audit show --type update log)" 'revoke=["good.test:7100"'
	picket audit verify log
}

test_a_revocation_spares_other_names_at_the_same_address() {
	start --allow good.test --allow evil.test --env SSL_CERT_FILE=/mnt/ca.pem -- python3 -S /mnt/client.py serve
	retry 20 client good.test
	eq "$(client evil.test)" none
	picket update --revoke EVIL.test. box
	forget
	eq "$(client good.test) $(client evil.test)" 'none cut'
	eq "$(seen)" 'http good.test /echo none'

	# It has neither the placeholder nor the CA, so the broker keeps out of its way.
	picket update --secret "TOKEN=$world/token@good.test" box
	eq "$(client good.test new)" none
	eq "$(picket exec box sh -c 'curl -sSH "Authorization: $TOKEN" https://good.test/echo')" '************'
	has "$(seen)" '/echo first-s3cret'
	picket checkpoint --image-path later --leave-running box
	picket rollback box later
	eq "$(client good.test new)" none
}

test_a_bad_update_changes_nothing() {
	local good=(update --allow 192.0.2.2:7 --revoke '*.test' --timeout 1ms)
	start --allow '*.test' --pids 50 --audit "$PWD/log" --audit-level effects
	: >empty
	echo exposed >"$world/share/exposed"
	refused 'column 8' "${good[@]}" --allow a.test:http box
	refused 'revoke *.test, which covers it' "${good[@]}" --revoke good.test box
	refused 'no such rule; the container has *.test' "${good[@]}" --revoke 10.0.0.1 box
	refused 'both allowed and revoked' "${good[@]}" --allow '*.test' box
	refused 'No such file' "${good[@]}" --secret A=absent@good.test box
	refused 'is empty' "${good[@]}" --secret "A=$world/token@good.test" --secret B=empty@good.test box
	refused 'too large' "${good[@]}" --secret A=/dev/zero@good.test box
	refused 'guests can read it' "${good[@]}" --secret "A=$world/share/exposed@good.test" box
	refused cpuset "${good[@]}" --secret "A=$world/token@good.test" --cpuset-cpus 99999 box
	refused 'no such rule' update --pids-limit 7 --revoke a.example box
	refused 'does not exist' "${good[@]}" nobody
	eq "$(inside 'get good.test 80' 'connect 192.0.2.2 7')" 'hello EACCES'
	eq "$(picket exec box sh -c 'echo "[$A]"; cat /sys/fs/cgroup/pids.max' | xargs)" '[] 50'
	has "$(picket update --allow good.test box && picket update --revoke good.test box 2>&1)" 'still allowed, by the rule *.test'
	stop
	refused 'not running' "${good[@]}" box
	eq "$(jq -c 'select(.type == "update") | .allow // .revoke' log | xargs)" '[good.test] [good.test]'
}

test_a_running_client_goes_on_trusting_the_broker() {
	start --allow '*.test' --secret "TOKEN=$world/token@good.test" -- python3 -S /mnt/client.py serve
	retry 20 client good.test
	picket checkpoint --image-path before --leave-running box
	forget
	picket update --secret=TOKEN=/dev/stdin@{good,evil}.test box < <(echo 2nd-s3cret)
	eq "$(client good.test) $(client evil.test)" '********** **********'
	eq "$(seen | grep '^http\|^tls' | paste -sd,)" \
		'http good.test /echo 2nd-s3cret,tls evil.test,http evil.test /echo 2nd-s3cret'
	refused 'came from a pipe' rollback box before

	echo third >token
	picket update --secret=TOKEN=token@{good,evil}.test box
	echo fourth >token
	picket update --secret TOKEN=token@good.test box
	eq "$(client good.test)" '******'
	(cd / && picket rollback box "$OLDPWD/before")
	eq "$(client good.test new)" '******'
	picket delete --force box
	oci-run --from before --fork --name box --detach --allow good.test --secret "TOKEN=$world/token@good.test"
	eq "$(client good.test new)" '************'

	# No other sandbox has that key.
	picket exec box cat /dev/picket-ca.pem >ca.pem
	openssl x509 -in ca.pem -noout -pubkey >one
	oci-run --secret "TOKEN=$world/token@good.test" -- cat /dev/picket-ca.pem >ca.pem
	openssl x509 -in ca.pem -noout -pubkey >other
	eq "$(status cmp -s one other)" 1
}

test_an_update_holds_after_a_rollback_and_a_resume() {
	local probes=('connect 192.0.2.'{1,2,3}' 7')
	amend='del(.linux.namespaces[2]) | .annotations = {"io.picket.allow": "192.0.2.3:7"}' bundle_write bundle - sleep 600
	trap 'picket delete --force box' EXIT
	oci-run --bundle bundle --name box --detach --allow 192.0.2.1:7 --grantable 192.0.2.3 --pids 50
	eq "$(inside "${probes[@]}")" 'ok EACCES ok'
	picket checkpoint --image-path before --leave-running box
	picket update --revoke 192.0.2.1:7 --revoke 192.0.2.3:7 --allow 192.0.2.2:7 --pids-limit 70 --timeout 1h box
	picket rollback box before
	eq "$(inside "${probes[@]}")" 'EACCES ok EACCES'
	stop
	oci-run --resume box --audit "$PWD/log" --audit-level effects
	eq "$(inside "${probes[@]}")" 'EACCES ok EACCES'
	eq "$(jq -r .pids /var/lib/picket/sandboxes/box/setup.json)" 70
	stop
	retry 20 picket audit verify log
	eq "$(jq -r 'select(.type == "start") | .policy.timeout' log)" 3600s
}

is_stopped_process() { [[ $(ps -o stat= -p "$1") == T* ]]; }

# The rollback has read the rules, and waits for the container's lock, when the update overtakes it.
test_a_rollback_does_not_undo_an_update_that_overtakes_it() {
	local lock=/run/picket/box/lock rollback
	start --allow 192.0.2.1:7
	picket checkpoint --image-path before --leave-running box
	exec 3<>$lock
	python3 -Sc 'import fcntl, struct; fcntl.fcntl(3, fcntl.F_OFD_SETLKW, struct.pack("h30x", fcntl.F_WRLCK))'
	picket rollback box before 3<&- &
	rollback=$!
	retry 20 grep -q -- "-> OFDLCK .*:$(stat -c %i $lock) " /proc/locks
	kill -STOP $rollback
	retry 20 is_stopped_process $rollback
	exec 3<&-
	picket update --revoke 192.0.2.1:7 box
	kill -CONT $rollback
	wait $rollback
	eq "$(inside 'connect 192.0.2.1 7')" EACCES
}

test_the_timeout_counts_from_now() {
	start --timeout 1h --audit "$PWD/log" --audit-level effects
	picket update --timeout 0 box
	picket update --timeout 200ms box
	retry 20 is_stopped
	retry 20 picket audit verify log
	eq "$(jq -r 'select(.type == "update" or .type == "end") | .timeout // .reason' log | xargs)" '0 200000000 timeout'
}

# echoes ADDRESS:PORT
echoes() { [ "$(/usr/bin/python3 -S "$world/share/probe.py" 'timeout 5' "talk ${1%:*} ${1##*:}")" = '- ping' ]; }

each_port_leads_to_the_guests_loopback() {
	local four six
	start
	four=$(picket port box 3000)
	six=$(picket port box 192.0.2.10:0:3001)
	eq "${four%:*} ${six%:*}" '127.0.0.1 192.0.2.10'
	inside 'serve 127.0.0.1 3000 1' 'serve ::1 3001 1' >served &
	retry 20 echoes "$four"
	retry 20 echoes "$six"
	wait $!
	eq "$(<served)" 'served served'
	eq "$(picket port box 3000)" "$four"
	refused 'Address already in use' port box "${four#*:}:3001"
	refused 'is not [[ADDRESS:]HOST_PORT:]GUEST_PORT' port box 0
	eq "$(picket port box | paste -sd,)" "3000/tcp -> $four,3001/tcp -> $six"
}

test_ports_keep_their_numbers() {
	local ports first
	has "$(oci-run --publish 0:80 -- true 2>&1)" 'port 80 is published at 127.0.0.1:'
	start --publish 0:3000 -- python3 -S /mnt/probe.py 'serve ::1 3000 9'
	picket checkpoint --image-path before --leave-running box
	first=$(picket port box 3000)
	eq "$(picket port box 7300:3000)" 127.0.0.1:7300
	ports=$(picket port box)
	eq "$(wc -l <<<"$ports")" 2
	picket rollback box before
	eq "$(picket port box)" "$ports"
	retry 20 echoes "$first"
	echoes 127.0.0.1:7300
	stop
	retry 20 oci-run --resume box
	eq "$(picket port box)" "$ports"

	# A number that nobody asked for does not keep it from starting.
	stop
	retry 20 oci-run --name squatter --detach --publish "$first:1"
	oci-run --resume box
	picket delete --force squatter
	lacks "$(picket port box)" "$first"
	retry 20 echoes "$(picket port box 3000)"
}

test_an_ordinary_user_can_steer_too() {
	local user=(setpriv --reuid 65534 --regid 65534 --clear-groups env "XDG_RUNTIME_DIR=$PWD/home" "HOME=$PWD/home") port
	mount -t tmpfs tmpfs /var/tmp # where the user's key is made
	install -d -o 65534 -m 700 home bin
	cp "$build"/{oci-run,picket,picket-{creator,sentry,broker,digest,layer}} bin/
	echo mine | tee home/token >"$world/share/mine"
	trap '"${user[@]}" bin/picket delete --force own' EXIT
	"${user[@]}" bin/oci-run --name own --detach --mount "$world/share:/mnt" -- python3 -S /mnt/probe.py 'serve ::1 3000 9'
	port=$("${user[@]}" bin/picket port own 3000)
	retry 20 echoes "$port"
	has "$("${user[@]}" bin/picket update --secret "TOKEN=$world/share/mine@good.test" own 2>&1)" 'guests can read it'
	"${user[@]}" bin/picket update --allow good.test --secret TOKEN=home/token@good.test own
	eq "$("${user[@]}" bin/picket exec own sh -c 'curl -sSH "Authorization: $TOKEN" https://good.test/echo')" '****'

	# A client that still has the CA from before a rollback.
	"${user[@]}" bin/picket exec own cp /dev/picket-ca.pem /tmp/ca.pem
	"${user[@]}" bin/picket checkpoint --image-path home/saved --leave-running own
	"${user[@]}" bin/picket rollback own home/saved
	eq "$("${user[@]}" bin/picket exec own sh -c 'curl -sS --cacert /tmp/ca.pem -H "Authorization: $TOKEN" https://good.test/echo')" '****'
}

on_each_link
run_tests "$@"
