#!/bin/bash
# The audit log: what it records, that it cannot be altered unseen, and the tools that read it.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
needs_root
need jq python3 busybox-static openssl xxd bsdutils iproute2 procps
isolate "$@"

root=/run/root
busybox_root $root
gcc -O1 -Wall -static -pthread -D_GNU_SOURCE -o $root/bin/subject "$top/tests/e2e/audit/subject.c"
readonly sample=$top/tests/samples/audit-1.jsonl

audited() { oci-run --rootfs $root --audit log "$@"; }
# calls FILTER [FIELD]: prints that field of each syscall record that the filter chooses.
calls() { jq -cr "select(.type == \"syscall\" and ($1)) | ${2:-.syscall}" log; }
logged() { grep -qs -- "$1" log; }
complaint() { eq "$(status picket audit verify "$@" 2>said)" 1 && cat said; }

test_n_calls_leave_n_records_in_every_lane() {
	local lanes
	for lanes in '--mailbox on' '--mailbox off' '--platform ptrace'; do
		# shellcheck disable=SC2086
		audited $lanes -- subject repeat 3000
		eq "$lanes: $(calls '.syscall == "getppid" or .syscall == "sched_yield" or any(.args[]; . == 28672)' |
			sort | uniq -c | xargs)" "$lanes: 3000 getppid 3000 mmap 3000 munmap 3000 sched_yield"
		picket audit verify log
	done
}

test_a_record_has_the_documented_fields() {
	eq "$(status audited --name job1 --deny-path /etc/passwd -- sh -c 'cat /etc/passwd; exit 3')" 3
	eq "$(calls '.verdict == "deny"' '[.container, .syscall, .args.dirfd, .args.path,
		.args.flags, .ret, .errno, .rule, .pid == .tid]')" \
		'["job1","openat",-100,"/etc/passwd","O_RDONLY",-1,"EACCES","deny-path /etc/passwd",true]'
	eq "$(head -n 1 log | jq -c '[.seq, .type, .format, .container, .policy["deny-path"]]')" \
		'[0,"start",1,"job1",["/etc/passwd"]]'
	eq "$(tail -n 2 log | jq -c '[.type, .status]' | xargs)" '[end,3] [seal,null]'
	eq "$(calls '.effect == "exec"' '.args.argv[0]' | head -n 1)" sh
	eq "$(calls '.syscall == "brk"' '.ret[:2]' | sort -u)" 0x
	eq "$(stat -c %a log)" 600
}

test_effects_keeps_changes_and_refusals_only() {
	audited --audit-level effects --deny-syscall uname -- sh -c 'cd /tmp; echo >a; mv a b; uname; subject repeat 9'
	eq "$(calls '.effect == "change"' '.paths | join(">")' | xargs)" '/tmp/a /tmp/a>/tmp/b'
	eq "$(calls '.verdict == "deny"' .rule | sort -u)" 'deny-syscall uname'
	eq "$(calls '.effect == null and .verdict == "allow"')" ''
}

test_a_program_that_may_not_start_is_recorded() {
	eq "$(status audited --deny-exec /bin/subject -- subject pause)" 126
	eq "$(calls '.effect == "exec"' '[.verdict, .rule, .errno]')" '["deny","deny-exec /bin/subject","EACCES"]'
}

test_a_refused_exec_shows_what_was_attempted() {
	eq "$(status audited --deny-exec /bin/subject -- sh -c '/bin/subject one two' 2>/dev/null)" 126
	eq "$(calls '.effect == "exec" and .verdict == "deny"' .args.argv)" '["/bin/subject","one","two"]'
}

test_calls_outside_the_vetted_set_are_recorded() {
	audited --audit-level effects -- subject unsupported
	eq "$(calls '.verdict == "unsupported" and .errno == "ENOSYS" and .syscall != "rseq"' | xargs)" \
		'io_uring_setup bpf userfaultfd unknown'
}

test_contents_and_the_environment_are_never_logged() {
	audited --env TOKEN=h1dden -- sh -c 'echo "$TOKEN" >/tmp/f; cat /tmp/f | cat' >out
	eq "$(<out)" h1dden
	lacks "$(<log)" h1dden
}

test_any_name_is_valid_json_and_can_be_recovered() {
	audited -- touch $'/tmp/q"\n\\x41\\\xff\xc0\xaf\e[2Jé'
	python3 - <<-'END'
		import json, re
		records = [json.loads(line) for line in open("log", encoding="utf-8")]
		path = next(r["paths"][0] for r in records if r.get("effect") == "change")
		raw = re.sub(rb"\\x(..)", lambda m: bytes([int(m[1], 16)]), path.encode())
		assert raw == b'/tmp/q"\n\\x41\\\xff\xc0\xaf\x1b[2J\xc3\xa9', raw
	END
}

test_the_record_shows_the_copy_that_was_used() {
	audited -- subject race 3000
	eq "$(calls '.syscall == "access" and (.args.path == "/tmp/a") != (.ret == 0)')" ''
	eq "$(calls '.syscall == "access"' | wc -l)" 3000
}

test_a_call_that_never_returns_is_recorded() {
	eq "$(status audited --timeout 1500ms -- sh -c 'subject futex & subject pause')" 124
	eq "$(calls '.comm == "subject" and .unfinished' | sort | xargs)" 'futex pause'
	eq "$(jq -r 'select(.type == "blocked" and .comm == "subject").syscall' log | sort | xargs)" 'futex pause'
	eq "$(jq -r 'select(.type == "limit").limit' log)" timeout
	picket audit verify log
}

test_an_edited_removed_moved_or_cut_record_fails() {
	audited -- true
	sed '4s/"pid":1/"pid":2/' log >edited
	has "$(complaint edited)" 'record 3 (line 4): altered'
	sed 4d log >removed
	has "$(complaint removed)" 'record 3 (line 4): removed or moved'
	sed '4{h;d};5G' log >moved
	has "$(complaint moved)" 'record 3 (line 4): removed or moved'
	head -n -1 log >short
	has "$(complaint short)" unfinished
	head -c -9 log >torn
	has "$(complaint torn)" 'cut off'
	cat log log >twice
	has "$(complaint twice)" 'after the last seal'
	has "$(complaint /dev/null)" unfinished
	eq "$(picket audit show torn | wc -l)" "$(grep -cv '"type":"seal"' log)"
}

test_seals_check_out_with_openssl_alone() {
	picket audit keygen key
	picket audit keygen other
	eq "$(status picket audit keygen key)" 1
	audited --audit-key key -- true
	picket audit verify --key key.pub log
	has "$(complaint --key other.pub log)" 'another key'

	eq "$(head -n -1 log | sha256sum | cut -d' ' -f1)" "$(tail -n 1 log | jq -r .sha256)"
	tail -n 1 log | sed 's/,"signature".*//' | tr -d '\n' >message
	tail -n 1 log | jq -r .signature | xxd -r -p >signature
	openssl pkeyutl -verify -pubin -inkey key.pub -rawin -in message -sigfile signature
}

test_no_log_means_no_sandbox() {
	eq "$(status oci-run --rootfs $root --audit no/such/log -- echo ran 2>said)" 125
	has "$(<said)" 'no/such/log: No such file'
	eq "$(status audited --audit-key /etc/hostname -- echo ran 2>>said)" 125
	has "$(<said)" 'not an Ed25519'
	eq "$(wc -l <said)" 2
}

test_a_full_disk_stops_the_sandbox() {
	mkdir /run/small
	mount -t tmpfs -o size=256k tmpfs /run/small
	eq "$(status oci-run --rootfs $root --audit /run/small/log --audit-max 1G -- subject repeat 1000000000 2>said)" 125
	has "$(<said)" 'No space left on device'
}

test_a_log_that_outgrows_the_room_ends_only_its_own_sandbox() {
	mkdir /run/shared
	mount -t tmpfs -o size=2m tmpfs /run/shared
	oci-run --rootfs $root --audit /run/shared/ --name quiet --detach -- subject pause
	eq "$(status oci-run --rootfs $root --audit /run/shared/ --name loud -- subject repeat 1000000000 2>said)" 125
	has "$(<said)" 'larger than the room left'
	picket audit verify /run/shared/loud.jsonl
	eq "$(jq -r 'select(.type == "end").reason' /run/shared/loud.jsonl)" audit-room
	picket exec quiet true
	picket delete --force quiet
	picket audit verify /run/shared/quiet.jsonl
}

test_audit_max_ends_the_sandbox_in_order() {
	eq "$(status audited --audit-max 300K --changes work.tar -- sh -c 'echo >/made; subject repeat 1000000000' 2>said)" 125
	has "$(<said)" 'has reached --audit-max'
	picket audit verify log
	eq "$(jq -c 'select(.type == "limit") | [.limit, .value]' log)" '["audit-max",307200]'
	has "$(tar -tf work.tar)" made
	(($(wc -c <log) >= 307200))
}

test_a_rotated_log_reads_as_one() {
	picket audit keygen key
	audited --audit-rotate 32K --audit-key key -- subject repeat 200
	has "$(picket audit verify --key key.pub log)" "in $(find log log.parts -type f | wc -l) files"
	eq "$(find log log.parts -type f \( -size +32k -o ! -perm 600 \))" ''
	eq "$(picket audit show --syscall getppid log | wc -l)" 200
	cat log log.parts/* | picket audit verify --key key.pub -
	has "$(picket audit show log.parts/000002.jsonl | tail -n 1)" '--- end'
	has "$(complaint log.parts/000002.jsonl)" 'name its first'
	has "$(complaint - <log)" 'goes on in part 1'
	audited --audit-rotate 1M -- true
	picket audit verify --key key.pub log.1
	eq "$(echo log*)" 'log log.1 log.1.parts'
	has "$(audited --audit-rotate 100 -- true 2>&1)" 'the least is 4K'
}

test_a_missing_or_swapped_part_is_noticed() {
	local verb
	audited --audit-rotate 32K -- subject repeat 200
	audited --audit-rotate 32K -- subject repeat 200
	rm log.parts/000002.jsonl
	for verb in verify show; do
		eq "$(status picket audit $verb log 2>said)" 1
		has "$(tail -n 1 said)" 'log.parts/000002.jsonl is missing'
	done
	for other in log.1.parts/000002.jsonl log.parts/000003.jsonl; do
		cp $other log.parts/000002.jsonl
		has "$(complaint log)" 'a file was swapped'
		has "$(picket audit show --summary log 2>&1)" 'a file was swapped'
	done
	: >log.parts/000002.jsonl
	has "$(complaint log)" unfinished
}

test_a_rotated_log_goes_on_across_a_rollback_and_is_followed() {
	audited --audit-rotate 16K --name turning --detach
	picket checkpoint --image-path before --leave-running turning
	picket exec turning subject repeat 100
	picket rollback turning before
	timeout 60 picket audit show --follow --syscall getppid log >followed &
	picket exec turning subject repeat 100
	picket kill turning KILL
	wait $!
	eq "$(wc -l <followed)" 200
	picket audit verify log
	retry 10 eval 'picket state turning | grep -q stopped'
	eq "$(picket audit show --type resume log | wc -l)" 1
	eq "$(picket audit show --syscall getppid log | wc -l)" 200
	oci-run --resume turning -- subject repeat 100
	picket audit verify log
	picket audit verify log.1
	picket delete --force turning
}

test_no_guest_sees_a_log_in_its_mount() {
	mkdir work
	echo '{"mine":1}' | tee work/log.txt >work/data.jsonl
	local look='subject repeat 100; cd /w; grep -rl "\"seq\":" .; cat log.txt data.jsonl | wc -l' target
	for target in work/log work/; do
		for _ in 1 2 3; do
			eq "$(oci-run --rootfs $root --audit $target --audit-rotate 16K --mount work:/w:rw -- sh -c "$look")" 2
		done
		(($(grep -rl '"seq":' work | wc -l) > 6))
		find work -mindepth 1 ! -name log.txt ! -name data.jsonl -delete
	done
}

test_a_log_that_was_made_beforehand_becomes_private() {
	install -m 666 /dev/null log
	audited -- true
	chmod 644 log
	audited -- true
	eq "$(stat -c %a log log.1 | xargs)" '600 600'
}

test_a_log_may_go_to_a_stream_of_the_caller() {
	local run=(oci-run --rootfs "$root" --audit)
	"${run[@]}" /dev/stdout -- true | picket audit verify -
	ln -s /dev/stderr link
	"${run[@]}" link -- true 2>&1 | picket audit verify -
	"${run[@]}" >(picket audit verify - >verdict) -- true
	retry 10 grep -qs whole verdict
	"${run[@]}" /dev/fd/7 -- true 7>seventh
	picket audit verify seventh
	"${run[@]}" /dev/stdout -- echo hello >both
	eq "$(grep -cx hello both)" 1
	grep -vx hello both | picket audit verify -
	has "$(script -qec "${run[*]} /dev/tty -- true" /dev/null)" '"type":"end"'
	has "$("${run[@]}" /dev/fd/9 -- true 2>&1)" '/dev/fd/9: Bad file descriptor'
	has "$("${run[@]}" /dev/stdout --audit-rotate 1M -- true 2>&1)" 'a file of its own'
	python3 - "${run[@]}" <<-'END' | picket audit verify -
		import socket, subprocess, sys
		ours, theirs = socket.socketpair()
		theirs.setblocking(False)
		subprocess.Popen([*sys.argv[1:], "/dev/stdout", "--", "subject", "repeat", "2000"], stdout=theirs)
		theirs.close()
		sys.stdout.write(ours.makefile().read())
	END
}

test_the_summary_names_a_deleted_file_however_it_was_spelled() {
	audited --audit-level effects -- sh -c 'echo >/dev/null; cd /dev; rm ../bin/ls; exec 3</bin; rm /dev/fd/3/id
		ln -s /etc /tmp/link; mv /tmp/link/group /proc/self/root/tmp/../moved; rm /dev/zero'
	eq "$(picket audit show --summary --json log | jq -r '.files[].target' | xargs)" \
		'/bin/id /bin/ls /dev/zero /etc/group /moved /tmp/link'
	eq "$(picket audit show --path /bin --syscall unlink,unlinkat log | wc -l)" 2
}

test_the_summary_sets_listeners_and_probes_apart() {
	audited --audit-level effects -- sh -c 'httpd -p 8000; wget -q http://0.0.0.0:8000/; subject unsupported'
	echo '{"seq":0,"type":"flow","direction":"in","address":"192.0.2.7","port":40000,"sent":5}' >>log
	picket audit show --summary --json log >summary
	eq "$(jq -c '[.status, .hosts, (.listening[].target | endswith(":8000")), .inbound[].target, .inbound[].sent]' summary)" \
		'[0,[],true,"192.0.2.7",5]'
	eq "$(jq -r '.probes[].target' summary)" rseq
	eq "$(jq -r '.unsupported[].target' summary | xargs)" 'io_uring_setup bpf userfaultfd unknown'
}

test_a_disk_that_is_full_from_the_start_is_named() {
	for _ in 1 2 3 4 5; do
		eq "$(status oci-run --rootfs $root --audit /dev/full -- true 2>said)" 125
		has "$(<said)" 'No space left on device'
	done
}

# The one process of that name in this test's pid namespace that holds the log.
writer() { pgrep -f "^picket-audit write .* $1 "; }

test_a_dead_writer_stops_the_sandbox() {
	audited --name doomed -- subject pause 2>said &
	retry 10 logged '"seal"'
	kill -KILL "$(writer doomed)"
	wait $! || code=$?
	eq "${code:-0}" 125
	has "$(<said)" "writer was killed"
	has "$(complaint log)" 'unfinished: record'
	has "$(complaint log)" 'verified up to its last seal'
}

test_a_killed_warden_leaves_a_sealed_but_unfinished_log() {
	audited --name crashed -- subject pause &
	retry 10 logged '"exec"'
	kill -KILL "$(ps -o ppid= -p "$(writer crashed)" | xargs)"
	timeout 10 picket audit show --follow log >shown
	eq "$(tail -n 1 log | jq -r .type)" seal
	has "$(complaint log)" unfinished
}

test_logs_are_never_overwritten_or_shared() {
	oci-run --rootfs $root --audit logs/ --name twice -- true
	oci-run --rootfs $root --audit logs --name twice -- true
	picket audit verify logs/twice.jsonl
	picket audit verify logs/twice.jsonl.1
	audited --timeout 20 -- sleep 1 &
	retry 10 logged start
	eq "$(status audited -- true 2>said)" 125
	has "$(<said)" 'another sandbox'
	wait $!
}

test_records_name_their_exec_and_delete_finishes_the_log() {
	audited --name "long-$$" --detach -- subject pause
	picket exec "long-$$" mkdir /tmp/one
	picket exec "long-$$" sh -c 'mkdir /tmp/two; true'
	picket delete --force "long-$$"
	picket audit verify log
	eq "$(calls '.effect == "exec"' .exec | uniq | wc -l)" 3
	eq "$(picket audit show --json --exec "$(calls '.comm == "sh"' .exec | uniq)" log |
		jq -r 'select(.effect == "change").paths[]')" /tmp/two
	has "$(picket audit show --comm sh log)" "[exec $(calls '.comm == "sh"' .exec | uniq)]"
	eq "$(calls .unfinished)" pause
}

test_show_follows_until_the_sandbox_ends() {
	audited -- sh -c 'sleep 0.5; mkdir /tmp/late' &
	retry 10 logged start
	has "$(timeout 20 picket audit show --follow --syscall mkdir,mkdirat log)" '"/tmp/late"'
}

test_the_sample_of_format_1_still_reads() {
	picket audit verify --key "${sample%jsonl}pub" "$sample"
	picket audit show --summary "$sample" | diff -u "${sample%jsonl}summary" -
	eq "$(picket audit show --json --verdict deny --path /etc "$sample" | jq -r .rule)" 'deny-path /etc/shadow'
	eq "$(picket audit show --json --comm cat --syscall exit_group "$sample" | jq .args.status)" 1
	has "$(picket audit show --verdict dney "$sample" 2>&1)" 'did you mean deny'
	has "$(sed '1s/"format":1/"format":2/' "$sample" | picket audit show - 2>&1)" 'format is 2'
}

test_a_filter_is_not_silently_empty_for_its_spelling() {
	local folder
	for folder in /etc/ /; do
		has "$(picket audit show --verdict DENY --path $folder "$sample")" 'deny-path /etc/shadow'
	done
	has "$(picket audit show --syscall opneat "$sample" 2>&1)" 'did you mean openat?'
}

test_the_summary_keeps_a_name_that_is_part_of_another() {
	printf '{"seq":0,"type":"flow","address":"192.0.2.1","port":443,"name":"%s"}\n' \
		api.example.org example.org api.example.org >log
	has "$(picket audit show --summary log)" '(api.example.org, example.org, sent'
}

test_a_call_that_sent_nothing_contacted_no_host() {
	printf '{"seq":0,"type":"syscall","syscall":"connect","effect":"network","peer":"%s","errno":"%s"}\n' \
		192.0.2.1:80 ENETUNREACH 192.0.2.2:80 EINPROGRESS 192.0.2.3:80 ECONNREFUSED >log
	eq "$(picket audit show --summary log | grep -o '192[0-9.]*' | xargs)" '192.0.2.2 192.0.2.3'
}

test_a_file_that_is_no_log_is_refused() {
	has "$(printf hello | picket audit show - 2>&1)" 'not an audit log'
	has "$(echo hello | picket audit show - 2>&1)" 'line 1: not an audit record'
	printf '{"seq":0,' | picket audit show -
}

test_the_warden_answers_while_the_writer_lags() {
	local stalled
	audited --name lagging --detach -- subject pause
	stalled=$(writer lagging)
	kill -STOP "$stalled"
	picket kill lagging KILL
	retry 10 eval '! picket exec lagging true'
	sleep 0.1
	has "$(timeout 5 picket kill lagging TERM 2>&1)" 'not running'
	kill -CONT "$stalled"
	picket delete --force lagging
	picket audit verify log
}

test_guest_text_stays_text() {
	local name=$'<script>document.title="owned"<\\script>\e]0;owned\a\e[2J'
	audited -- touch "/tmp/$name" '/tmp/"><img src=x onerror=alert(1)>'
	script -qec 'picket audit show log; picket audit show --summary log' /dev/null >screen
	has "$(<screen)" '\x1b]0;owned\x07\x1b[2J'
	lacks "$(<screen)" $'\e]'
	lacks "$(<screen)" $'\e[2J'
	picket audit report log >page.html
	python3 - <<-'END'
		import html.parser
		class Page(html.parser.HTMLParser):
		    tags, text = set(), ""
		    def handle_starttag(self, tag, attributes):
		        self.tags |= {tag, *dict(attributes)}
		    def handle_data(self, data):
		        self.text += data
		page = Page()
		page.feed(open("page.html", encoding="utf-8").read())
		assert not page.tags & {"script", "img", "src", "onerror"}, page.tags
		assert "/tmp/<script>document" in page.text
	END
}

test_a_browser_shows_guest_text_as_text() {
	type chromium >/dev/null 2>&1 || skip 'chromium is not installed'
	audited -- sh -c 'mkdir -p "/tmp/$1"' sh '<script>document.title="owned"</script><img src=x>'
	picket audit report log >page.html
	HOME=$PWD chromium --headless --no-sandbox --disable-gpu --dump-dom "file://$PWD/page.html" >dom
	has "$(<dom)" '/tmp/&lt;script&gt;document.title="owned"&lt;/script&gt;&lt;img src=x&gt;'
	has "$(<dom)" 'Picket audit report</title>'
}

# Each record is of a new process and a new file, so every table overflows.
many_records() {
	seq 300000 | sed 's|.*|{"seq":&,"type":"syscall","time":"2026-01-02T03:04:05.000000006Z","pid":&,"syscall":"mkdir","effect":"change","paths":["/&"]}|'
}

test_a_long_log_takes_bounded_memory_and_shows_progress() {
	many_records >log
	script -qec 'ulimit -d 16384; picket audit show --summary log >summary' /dev/null >screen
	has "$(<summary)" 'Files changed: 10000'
	has "$(<summary)" '290000  more'
	has "$(<screen)" ' records, '
}

test_random_calls_leave_the_sentry_standing() {
	"$top/dev" random-calls 1 6
}

run_tests "$@"
