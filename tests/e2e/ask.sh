#!/bin/bash
# --ask: a program on the host decides about destinations that no rule covers.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 curl iproute2 openssl jq
isolate "$@"
world_start
link=host

# decider SCRIPT: writes ./decide, which notes each question in ./asked.
decider() {
	printf '#!/bin/sh\necho "$1" >>%s/asked\n%s\n' "$PWD" "$1" >decide
	chmod +x decide
	: >asked
	forget
}

test_each_answer_is_followed_remembered_and_audited() {
	for link in host relay; do
		decider 'case $1 in good.test:* | 192.0.2.2:*) ;; *) exit 3 ;; esac'
		eq "$(probe "--ask ./decide --audit $link.log" 'get good.test 80'{,} 'get evil.test 80'{,} \
			'talk 192.0.2.2 7'{,} 'talk 192.0.2.3 7' 'talk good.test 7')" \
			'hello hello EACCES EACCES ping ping EACCES ping'
		eq "$(xargs <asked)" 'good.test:80 evil.test:80 192.0.2.2:7 192.0.2.3:7 good.test:7'
		lacks "$(seen)" evil
		eq "$(jq -r 'select(.type == "ask") | "\(.destination) \(.verdict) \(.reason)"' "$link.log" | head -2)" \
			$'good.test:80 allow null\nevil.test:80 deny status 3'
		eq "$(jq -r 'select(.type == "flow" and .port == 80) | "\(.name) \(.verdict)"' "$link.log" | sort -u)" \
			$'evil.test deny\ngood.test allow'
		picket audit verify "$link.log" >/dev/null
		has "$(picket audit show --type ask "$link.log")" evil.test:80
	done
}

test_connections_that_wait_together_share_a_question() {
	decider 'sleep 0.3'
	eq "$(sandbox --ask ./decide -- sh -c 'for i in 1 2 3; do curl -fsS http://good.test/ & done; wait')" \
		$'hello\nhello\nhello'
	eq "$(<asked)" good.test:80
}

test_no_answer_is_a_refusal() {
	decider "sleep 600 & echo \$! >$PWD/thinker; wait"
	eq "$(probe '--ask ./decide --ask-timeout 1s --audit log' 'get good.test 80')" EACCES
	has "$(<log)" 'no answer in time'
	retry 10 eval "! grep -qs '^State:.[RS]' /proc/$(<thinker)/status"
	eq "$(seen)" ''
}

test_some_things_are_never_asked_about() {
	decider true
	eq "$(probe '--ask ./decide --deny evil.test' 'connect '{10.9.0.1,192.0.2.10,198.18.0.7}' 7' \
		'lookup '{evil.test,host.internal} 'udp 192.0.2.1 7')" 'EACCES EACCES EACCES NXDOMAIN NXDOMAIN EACCES'
	eq "$(<asked)" ''
}

test_a_yes_opens_no_internal_address() {
	decider true
	eq "$(probe '--ask ./decide' 'talk inward.test 7' 'talk absent.test 7' 2>said)" 'EACCES EHOSTUNREACH'
	has "$(<said)" 'inward.test is allowed, but its address is internal'
}

test_a_yes_opens_no_other_site_at_the_address() {
	decider '[ "$1" = good.test:80 ]'
	[ "$(status sandbox --ask ./decide -- curl -fsS -H 'Host: evil.test' http://good.test/)" != 0 ]
	lacks "$(seen)" evil
}

test_a_narrowed_exec_asks_nothing_and_a_yes_can_be_revoked() {
	decider true
	oci-run --name asker --detach --ask ./decide --allow other.test
	[ "$(status picket exec --no-network asker curl -fsS http://good.test/)" != 0 ]
	[ "$(status picket exec --allow other.test asker curl -fsS http://good.test/)" != 0 ]
	eq "$(<asked)" ''
	eq "$(picket exec asker curl -fsS http://good.test/)" hello
	picket update --revoke good.test:80 asker
	decider false
	[ "$(status picket exec asker curl -fsS http://good.test/)" != 0 ]
	eq "$(<asked)" good.test:80
	picket delete --force asker
}

test_a_program_that_is_missing_or_that_guests_could_change_is_refused() {
	decider true
	has "$(oci-run --ask decide -- true 2>&1)" 'write ./decide'
	has "$(oci-run --ask ./absent -- true 2>&1)" 'absent: No such file'
	has "$(oci-run --ask ./decide --mount .:/work:rw -- true 2>&1)" 'guests could change'
	oci-run --ask ./decide --mount .:/work:ro -- true
}

run_tests "$@"
