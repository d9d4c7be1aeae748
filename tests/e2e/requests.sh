#!/bin/bash
# Request rules, --deny and the broker's two protocols, against mock servers.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 python3-h2 curl iproute2 openssl jq
type node >/dev/null 2>&1 || need nodejs
isolate "$@"
world_start
world_start_site
link=host
export SSL_CERT_FILE=$world/ca.pem

readonly secret=s3cr3t-0f-the-t3st site=https://good.test:9443
readonly visitor=(/usr/bin/python3 /mnt/visitor.py) with_secret=(--secret "TOKEN=$world/token@good.test:9443")
echo "$secret" >"$world/token"

# What has reached site.js: the method and target of each request.
requests() { seen | awk '$1 == "site" && $2 != "error" { print $3, $4 }' | paste -sd,; }

test_no_spelling_of_a_forbidden_path_reaches_the_site() {
	local all='for protocol in h1 h2 h1c h2c; do "$@" spellings $protocol; done'
	forget
	eq "$(sandbox --allow='POST good.test:'{9443,9080,9081}'/open/**' -- sh -c "$all" - "${visitor[@]}" | xargs)" \
		'True 200 True 200 True 200 True 200'
	eq "$(sandbox --allow public --deny '* good.test/admin/**' --deny 'DELETE good.test' -- \
		sh -c "$all" - "${visitor[@]}" | xargs)" 'True 200 True 200 True 200 True 200'
	eq "$(requests | tr , '\n' | uniq -c | xargs)" '16 POST /open/x'
	eq "$(seen | awk '$1 == "site" { print $2 }' | sort -u | xargs)" '1.1 2.0'
}

each_request_on_a_connection_is_judged() {
	local said
	said=$(sandbox --allow 'GET,HEAD good.test:9443/open/**' --allow 'GET good.test/' -- bash -c '
		for version in --http1.1 --http2; do
			curl -s $version -w " %{http_code}:%{num_connects} " $0/{open/a,shut,open/b}
		done
		curl -sI -o /dev/null -w "%{http_code} " $0/shut; curl -s good.test; curl -s -H "Host: evil.test" good.test
		head -c 3000000 /dev/zero | curl -s -H Expect: -T - $0/open/a' "$site")
	eq "$(grep -o ' [0-9]*:[01] ' <<<"$said" | xargs)" '200:1 403:0 200:0 200:1 403:0 200:0'
	has "$said" "add --allow 'GET good.test:9443/shut'"
	has "$said" '403 hello'
	has "$said" 'names another host'
	has "$said" "add --allow 'PUT good.test:9443/open/a'"
	eq "$(requests)" 'GET /open/a,GET /open/b,GET /open/a,GET /open/b'
	lacks "$(seen)" evil
}

each_other_site_at_the_address_is_left_alone_and_is_no_way_in() {
	eq "$(sandbox --allow 'GET good.test/' --allow evil.test --allow 'GET good.test:25' -- bash -c '
		curl -s --cacert /mnt/ca.pem https://evil.test; curl -s evil.test
		curl -s -d x -w "%{http_code}\n" -o /dev/null -H "Host: good.test" evil.test
		exec 3<>/dev/tcp/good.test/25; echo HELO >&3; grep -c "220\|HELO" <&3
		curl -s --cacert /mnt/ca.pem https://evil.test' | xargs)" 'hello hello 403 0 hello'
}

each_denial_beats_an_allow() {
	eq "$(probe '--allow public --deny evil.test --deny 192.0.2.2 --deny other.test:8080' 'lookup evil.test' \
		'connect 192.0.2.2 7' 'hello 192.0.2.1 443 '{evil,good}'.test 100000' 'get 192.0.2.1 80 evil.test' \
		'connect other.test 8080' 'get other.test 80')" 'NXDOMAIN EACCES EACCES answered EACCES EACCES hello'
	lacks "$(seen)" evil
}

test_no_request_hides_in_another() {
	forget
	eq "$(sandbox --allow 'GET good.test:9080/open/**' -- "${visitor[@]}" smuggle h1c)" "200 b''"
	eq "$(requests)" 'GET /open/x,GET /open/x'
	lacks "$(seen)" h2c
	# What follows the answer to a HEAD might be its body, and only look like a 101.
	eq "$(sandbox --allow 'GET,HEAD good.test:9080' -- sh -c '"$@" GET:/a; "$@" HEAD:/a' - "${visitor[@]}" switch h1c | xargs)" \
		'200 101 200 502'
}

test_secrets_trailers_and_streams_pass_in_both_protocols() {
	local stars=${secret//?/*} version
	head -c 20000000 /dev/urandom >"$world/share/body"
	for version in 1.1 2; do
		forget
		eq "$(sandbox --allow good.test:9443 "${with_secret[@]}" -- bash -c '
			ask() { curl -sS --http$1 -H "Authorization: $TOKEN" "${@:2}"; }
			"${@:2}" trailers h${1%.1}; ask $1 -w " %{http_version}\n" $0/echo
			ask $1 -T /mnt/body $0/mirror | cmp - /mnt/body
			ask $1 -Z --no-progress-meter $0/zeros/{1000000..1000019} | wc -c
			ask $1 $0/cut >/dev/null 2>&1 || echo cut
			ask $1 $0/packed | grep -o compressed' "$site" "$version" "${visitor[@]}" | paste -sd' ')" \
			"{\"x-sum\":\"1\"} $stars $stars $version 20000190 cut compressed"
		has "$(seen)" "GET /echo $secret"
	done
}

test_harmless_oddities_pass() {
	eq "$(sandbox --allow good.test:9443 "${with_secret[@]}" -- \
		curl -sS --http1.1 "$site"/{coding,lengths,stray,stray})" oddoddoddodd
}

test_requests_are_recorded_reported_and_learned() {
	local job='curl -s -H "X-Private: h3ader" -d b0dy $0/open/a?key=va1ue $0/shut; curl -s $0/zeros/5000 | wc -c
		curl -s good.test; curl -s -X DELETE $0/open/a; curl -sNm1 $0/open/forever; true'
	sandbox --allow '* good.test:9443/open/**' --allow 'GET good.test:9443/zeros/*' --allow good.test:80 \
		--deny 'DELETE good.test:9443' --audit "$PWD/log" --audit-level effects --name told -- sh -c "$job" "$site" 2>said
	has "$(tr -s ' ' <said)" "POST good.test:9443/shut --allow 'POST good.test:9443/shut'"
	eq "$(jq -r 'select(.type == "http") | "\(.container) \(.method) \(.host) \(.path) \(.status) \(.sent) \(.received) \(.verdict)"' log | sort)" \
		"$(printf 'told %s\n' 'DELETE good.test /open/a 403 0 0 deny' 'GET good.test /open/forever 200 0 6 allow' \
			'GET good.test /zeros/5000 200 0 5000 allow' 'POST good.test /open/a 200 4 5 allow' 'POST good.test /shut 403 0 0 deny')"
	eq "$(grep '"type":"http"' log | grep -c 'h3ader\|va1ue\|b0dy')" 0
	has "$(picket audit show --summary log)" 'POST good.test:9443/open/a  (200, sent 4 B, received 5 B)'
	has "$(picket audit show --summary log)" 'DELETE good.test:9443/open/a  (deny DELETE good.test:9443/**)'
	picket audit report log >report.html
	has "$(<report.html)" 'GET good.test:9443/zeros/5000'
	picket policy learn log >policy.json
	eq "$(jq -r '(.allow | sort) + .deny | join(",")' policy.json | sed 's/good.test//g')" \
		'GET :9443/open/forever,GET :9443/zeros/5000,POST :9443/open/a,POST :9443/shut,:80,DELETE :9443'
}

test_an_exec_has_request_rules_of_its_own() {
	sandbox --allow good.test:9443 --name wide --detach -- sleep 60
	eq "$(picket exec --allow 'GET good.test:9443' wide "${visitor[@]}" ask h2 {GET,PUT}:/a | xargs)" '200 403'
	eq "$(picket exec --deny 'PUT good.test' --id step --result result wide "${visitor[@]}" ask h1 {GET,PUT}:/a | xargs)" '200 403'
	has "$(<result)" 'PUT good.test:9443/a'
	eq "$(status picket exec --deny good.test wide getent hosts good.test)" 2
	eq "$(picket exec wide curl -s --cacert /mnt/ca.pem -X PUT "$site")" hello
	picket delete --force wide
}

test_an_update_holds_from_the_next_request_and_cuts_what_it_forbids() {
	rm -f "$world/share/go"
	sandbox --allow good.test:9443 --name live --detach -- sleep 60
	picket exec live curl -sN --cacert /mnt/ca.pem "$site/forever" >unjudged &
	retry 20 grep -qs first unjudged
	picket update --deny 'PUT good.test/a' live
	wait $! && false
	picket exec live curl -sN "$site/forever" >judged &
	local download=$!
	picket exec live "${visitor[@]}" ask h2 PUT:/{a,b} wait PUT:/{a,b} >answers &
	retry 20 grep -qs waiting answers
	retry 20 grep -qs first judged
	picket update --undeny 'put GOOD.test/a' --deny '* good.test/b' --deny 'GET good.test/forever' live
	wait "$download" && false
	touch "$world/share/go"
	wait $!
	eq "$(xargs <answers)" '403 200 waiting 200 403'
	has "$(picket update --revoke 'GET good.test/forever' live 2>&1)" 'no such rule'
	picket checkpoint --image-path image --leave-running live
	picket rollback live image
	eq "$(picket exec live "${visitor[@]}" ask h1 PUT:/{a,b} | xargs)" '200 403'
	picket delete --force live
	eq "$(oci-run --from image --files-only --mount "$world/share:/mnt" --allow good.test:9443 -- "${visitor[@]}" ask h1 PUT:/{a,b} | xargs)" '200 403'
}

test_annotations_give_request_rules_within_what_is_grantable() {
	local amend='.annotations = {"io.picket.allow": "GET,PUT good.test:9443/open/**,evil.test", "io.picket.deny": "PUT,POST good.test/open/b"}'
	link=auto
	eq "$(sandbox --grantable '* good.test:9443' --grantable evil.test -- "${visitor[@]}" ask h2 PUT:/open/{a,b} GET:/c | xargs)" '200 403 403'
	has "$(sandbox --grantable 'GET good.test:9443' -- true 2>&1)" 'is not grantable'
}

test_policy_check_judges_a_request() {
	echo '{"allow": ["@npm", "@git=code.test/org"], "deny": ["GET registry.npmjs.org/evil/**"]}' >policy.json
	check() { picket --policy policy.json policy check "$1" || echo "status $?"; }
	eq "$(check 'GET https://registry.npmjs.org/@a%2fb')" 'allow GET https://registry.npmjs.org/@a%2fb: rule GET,HEAD registry.npmjs.org/**'
	has "$(check 'PUT registry.npmjs.org/a' | xargs)" 'the rule PUT registry.npmjs.org/a would status 1'
	has "$(check 'GET registry.npmjs.org/a/../evil')" 'rule --deny GET registry.npmjs.org/evil/**'
	has "$(check 'POST code.test/org/a.git/git-upload-pack')" allow
	has "$(check 'POST code.test/org/a.git/git-upload-pack@10.0.0.1')" 'an internal address'
	has "$(check code.test:443)" 'each request is judged'
	echo '{"deny": ["a.test", "DELTE a.test"]}' >policy.json
	has "$(check a.test:80 2>&1)" 'deny[1]: "DELTE a.test": column 1: not an HTTP method'
}

test_a_ca_is_trusted_by_the_broker_and_by_guests() {
	unset SSL_CERT_FILE
	cat /etc/ssl/certs/ca-certificates.crt "$world"/ca.{key,pem} >bundle.pem
	eq "$(sandbox --ca bundle.pem --allow 'GET good.test:9443' --allow evil.test -- sh -c \
		'curl -sS $0 https://evil.test; grep -c PRIVATE /dev/picket-ca.pem' "$site" | xargs)" 'hellohello 0'
	eq "$(link=auto sandbox --ca "$world/ca.pem" --allow evil.test -- curl -sS https://evil.test)" hello
	has "$(sandbox --allow 'GET good.test:9443' -- curl -s "$site" 2>&1)" 'give --ca FILE'
	has "$(oci-run --ca "$world/ca.key" -- true 2>&1)" 'holds no certificate'
	sed '3s/^..../????/' "$world/ca.pem" >damaged.pem
	has "$(oci-run --ca damaged.pem -- true 2>&1)" 'certificate 1 is damaged'
}

# The credentials of each request that has reached site.js.
credentials() { seen | awk '$1 == "site" && $2 != "error" { print $5 }' | xargs; }

test_a_secret_may_come_from_the_environment_and_go_to_many_hosts() {
	local ask=(sh -c 'curl -s -o /dev/null -H "Authorization: $TOKEN" https://$0:9443')
	forget
	WIDE=w1de-s3cr3t NARROW=n4rrow-s3cr3t sandbox --allow '*.test:9443' --secret 'TOKEN=env:WIDE@*.test:9443' \
		--secret TOKEN=env:NARROW@good.test:9443 --name many --detach -- sleep 60
	eq "$(grep -ls 'w1de-s3cr3t' /proc/[0-9]*/environ -r /run/picket -D skip || true)" ''
	picket exec many "${ask[@]}" evil.test
	picket exec many "${ask[@]}" good.test
	NEXT=n3xt-s3cr3t picket update --secret 'TOKEN=env:NEXT@*.test:9443' many
	picket exec many "${ask[@]}" evil.test
	picket checkpoint --image-path image --leave-running many
	has "$(picket rollback many image 2>&1)" 'is not set'
	picket exec many true
	NEXT=l4st-s3cr3t NARROW=x picket rollback many image
	picket exec many "${ask[@]}" evil.test
	picket delete --force many
	eq "$(credentials)" 'w1de-s3cr3t n4rrow-s3cr3t n3xt-s3cr3t l4st-s3cr3t'
}

test_a_secret_is_read_again_when_its_file_changes() {
	local ask=(picket exec fresh sh -c 'curl -s -H "Authorization: $A,$B" $0' "$site")
	mkdir -p volume/{one,two} elsewhere
	echo first-a | tee plain >elsewhere/file
	echo first-b >volume/one/token
	echo second-b >volume/two/token
	ln -s one/token volume/token
	forget
	sandbox --allow good.test:9443 --secret=A=plain@good.test:9443 --secret=B=volume/token@good.test:9443 \
		--name fresh --detach -- sleep 60
	"${ask[@]}"
	echo later-a >plain
	ln -sf two/token volume/token
	eq "$("${ask[@]}")" '*******,********'
	echo third-a >new
	mv new plain
	"${ask[@]}"
	printf 'two\nlines\n' >plain
	ln -sf ../elsewhere/file volume/token
	has "$("${ask[@]}" 2>&1)" 'its last value stays in use'
	picket delete --force fresh
	eq "$(credentials)" 'first-a,first-b later-a,second-b third-a,second-b third-a,second-b'
}

on_each_link
run_tests "$@"
