#!/bin/bash
# --proxy, against Debian's tinyproxy. `./dev clients` tries package managers through it.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 curl iproute2 openssl jq tinyproxy-bin
isolate "$@"
world_start
world_start_proxy
link=host

# No name server answers there, so a lookup that works was the proxy's.
readonly by_proxy="--proxy $world_proxy --dns 192.0.2.1:1"

mark() { logged=$(wc -l <"$world/proxy.log"); }
proxied() { tail -n "+$((logged + 1))" "$world/proxy.log" | sed -n 's/.*Request (file[^:]*: //p'; }

# shellcheck disable=SC2086
in_sandbox() { sandbox $by_proxy --allow good.test "${@:2}" -- sh -ec "$1"; }

test_tls_and_other_protocols_are_tunnelled() {
	for link in host relay; do
		mark
		eq "$(in_sandbox 'curl -fsS --cacert /mnt/ca.pem https://good.test/; env | grep -ci proxy || true')" $'hello\n0'
		eq "$(probe "$by_proxy --allow good.test:25 --allow 192.0.2.3:25" 'talk '{good.test,192.0.2.3}' 25')" \
			'220ping 220ping'
		eq "$(proxied)" "$(printf 'CONNECT %s HTTP/1.1\n' good.test:{443,25} 192.0.2.3:25)"
	done
}

test_plain_http_goes_as_requests_where_it_will_not_tunnel() {
	mark
	eq "$(in_sandbox 'curl -fsS http://good.test/ http://good.test/; curl -fsS http://good.test/zeros/3000000 | wc -c')" \
		$'hello\nhello\n3000000'
	has "$(proxied)" 'GET http://good.test/zeros/3000000 HTTP/1.1'
	wanted=$(head -c 500000 /dev/zero | sha256sum | cut -c1-64)
	for framing in 'X: counted' 'Transfer-Encoding: chunked'; do
		has "$(in_sandbox "head -c 500000 /dev/zero | curl -fsS -H Expect: -H '$framing' --data-binary @- http://good.test/")" \
			"$wanted"
	done
}

test_a_guest_cannot_speak_to_it() {
	forget
	mark
	[ "$(status in_sandbox 'curl -fsS -X TRACE -H "Max-Forwards: 0" http://good.test/' 2>said)" != 0 ]
	has "$(<said)" 'no plain HTTP request'
	[ "$(status in_sandbox 'curl -fsS --request-target http://evil.test/ http://good.test/' --allow public)" != 0 ]
	eq "$(probe "$by_proxy --allow good.test" 'connect 192.0.2.2 3128')" EACCES
	eq "$(proxied | grep -vc CONNECT)" 0
	lacks "$(seen)" http
}

test_rules_judge_the_real_destination() {
	mark
	eq "$(probe "$by_proxy --allow good.test --allow *.a.test --deny bad.a.test" 'lookup '{evil,bad.a}.test \
		'connect good.test 25' 'connect 192.0.2.1 443' 'connect 198.18.0.7 443')" \
		'NXDOMAIN NXDOMAIN EACCES EACCES EACCES'
	eq "$(proxied)" ''
}

test_a_secret_goes_through_it() {
	forget
	echo s3cr3t-0f-the-t3st >token
	SSL_CERT_FILE=$world/ca.pem in_sandbox 'curl -fsS -H "Authorization: $TOKEN" https://good.test/' \
		--secret TOKEN=token@good.test
	has "$(seen)" 'http good.test / s3cr3t-0f-the-t3st'
}

test_request_rules_hold_through_it() {
	forget
	eq "$(in_sandbox 'curl -s -w "%{http_code} " -o /dev/null "https://good.test/{,shut}" -o /dev/null "http://good.test/{,shut}"' \
		--ca "$world/ca.pem" --deny 'GET good.test/shut')" '200 403 200 403 '
	lacks "$(seen)" shut
}

test_exceptions_go_directly() {
	mark
	eq "$(probe "--proxy $world_proxy --no-proxy .a.test,10.0.0.0/8 --allow *.a.test:7 --allow 10.9.0.1:7" \
		'lookup x.a.test' 'talk x.a.test 7' 'talk 10.9.0.1 7')" '192.0.2.1 ping ping'
	eq "$(proxied)" ''
}

test_a_failure_is_explained_and_nothing_goes_directly() {
	local proxy action reason
	while IFS='|' read -r proxy action reason; do
		forget
		probe "--proxy $proxy --allow good.test --allow good.test:7 --allow udp://192.0.2.1" "$action" >out 2>said
		[[ $(<out) =~ ^(E[A-Z]+|Remote) ]] || fail "$action gave $(<out)"
		has "$(<said)" "$reason"
		eq "$(seen | grep -v ^dns || true)" ''
	done <<-END
		192.0.2.2:1|get good.test 80|proxy 192.0.2.2:1: cannot connect: Connection refused
		absent.test:3128|connect good.test 443|proxy absent.test:3128: cannot connect
		http://192.0.2.2:3128|connect good.test 443|it refused good.test:443: 407
		$world_proxy|connect good.test 7|it refused good.test:7: 403
		$world_proxy|udp 192.0.2.1 7 connect|only TCP
	END
}

test_the_login_is_shown_nowhere() {
	mkdir project
	jq -n --arg proxy "$world_proxy" '{proxy: $proxy}' >project/policy.json
	eq "$(oci-run --policy project/policy.json --mount project:/p --audit log -- sh -c 'cat /p/*; env' 2>&1 | grep -c pa55)" 0
	has "$(<log)" 'http://***@192.0.2.2:3128'
	lacks "$(<log)" pa55
	lacks "$(oci-run --proxy http://agent:pa55word@proxy.test:x -- true 2>&1)" pa55
}

test_bad_values_are_refused() {
	has "$(oci-run --proxy socks5://proxy.test:1080 -- true 2>&1)" 'only an http:// proxy'
	has "$(oci-run --proxy proxy.test --no-proxy 'a.test,10.0.0.0/40' -- true 2>&1)" '"10.0.0.0/40" is not a name'
	has "$(oci-run --no-proxy a.test -- true 2>&1)" 'no effect without --proxy'
	has "$(link=packet sandbox --proxy proxy.test -- true 2>&1)" 'use --link relay'
}

run_tests "$@"
