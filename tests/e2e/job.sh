#!/bin/bash
# The main job, with nothing but busybox: audit, an egress rule, changes and a checkpoint.
# `./dev hosts` runs it on each kind of host.
# shellcheck source=tests/e2e/lib.sh
# shellcheck disable=SC2016 # the guests' shells expand these
. "$(dirname "$0")/lib.sh"
[ -n "${PICKET_ISOLATED:-}" ] || need busybox-static iproute2 jq
isolate "$@"
busybox_root /run/root

test_work_is_fenced_logged_and_taken_out() {
	mkdir www
	echo served >www/index.html
	busybox httpd -f -p 127.0.0.1:8080 -h www &
	busybox httpd -f -p 127.0.0.1:8081 -h www &
	retry 20 busybox wget -qO /dev/null http://127.0.0.1:{8080,8081}/
	picket audit keygen key >/dev/null
	oci-run --rootfs /run/root --allow host.internal:8080 --audit log --audit-key key \
		--changes changes.tar -- sh -ec 'trap "echo signalled >>/root/result" USR1
			wget -qO /root/result http://host.internal:8080/
			wget -qO /root/result2 http://host.internal:8081/ || kill -USR1 $$'
	eq "$(tar -xOf changes.tar root/result | xargs)" 'served signalled'
	test ! -e /run/root/root/result
	picket audit verify --key key.pub log
	has "$(jq -c 'select(.verdict == "deny")' log)" 8081
}

test_a_checkpoint_goes_on_where_it_was() {
	oci-run --rootfs /run/root --name first --detach -- sh -c 'trap "echo \$((++n)) >/tmp/n" USR1
		n=41; touch /tmp/ready; while :; do sleep 0.1; done'
	retry 60 picket exec first test -e /tmp/ready
	picket checkpoint --image-path warm first
	oci-run --from warm --rootfs /run/root --name second --detach
	picket kill second USR1
	retry 60 picket exec second grep -qsx 42 /tmp/n
	picket delete --force second
}

run_tests "$@"
