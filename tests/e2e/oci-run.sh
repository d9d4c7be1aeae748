#!/bin/bash
# oci-run as a user meets it: its roots, flags, statuses and words.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need busybox-static python3
isolate "$@"

# refused STATUS WORDS ARGUMENT...: fails with one line, and leaves no container.
refused() {
	eq "$(status oci-run "${@:3}" 2>words)" "$1"
	has "$(<words)" "$2"
	eq "$(wc -l <words)" 1
	eq "$(picket list -q)" ''
}

as_user() {
	mkdir -p bin
	cp -u "$build"/{oci-run,picket,picket-creator,picket-sentry} bin/
	setpriv --reuid 54321 --regid 54321 --clear-groups env -u XDG_RUNTIME_DIR "bin/$1" \
		--root "$PWD/state" "${@:2}"
}

test_statuses() {
	eq "$(status oci-run true)" 0
	eq "$(status oci-run -- sh -c 'exit 42')" 42
	eq "$(status oci-run -- sh -c 'kill -TERM $$')" 143
	eq "$(status oci-run --timeout 200ms -- sleep 60)" 124
}

test_streams() {
	eq "$(echo in | oci-run -- sh -c 'cat; echo error >&2' 2>errors)" in
	eq "$(<errors)" error
	echo first >out
	oci-run -- echo second >>out
	eq "$(<out)" $'first\nsecond'
	eq "$(head -c 5000000 /dev/zero | oci-run -- cat | wc -c)" 5000000
	oci-run -- true <&- >&-
}

test_commands_that_cannot_run() {
	echo 'not a program' >text
	printf '\177ELF junk' >junk
	chmod +x junk
	refused 127 'executable file not found' no-such-command
	refused 127 /no/such /no/such
	refused 126 'permission denied' --mount text:/text /text
	refused 126 /junk --mount junk:/junk /junk
}

test_bad_flags() {
	refused 125 'did you mean --memory' --memroy 1G true
	refused 125 'did you mean overlay' --mount .:/work:overlya true
	refused 125 'HOST[:GUEST]' --mount :/tmp true
	refused 125 'absent' --mount absent:/work true
	refused 125 'absolute' --workdir work true
	refused 125 '--cpus' --cpus many true
	refused 125 '--rootfs absent' --rootfs absent true
	refused 125 'config.json' --bundle . true
	refused 125 'no user "nemo"' --user nemo true
	refused 125 'no such call; did you mean open?' --deny-syscall opne true
	refused 125 'did you mean ro?' --mount .:/work:readonly true
	refused 125 'did you mean /usr/share?' --mount /usr/shrae:/work true
	refused 125 'did you mean /work?' --mount .:work true
	refused 125 'did you mean /root/.cache?' --mount '.:~/.cache' true
	refused 125 'no such home folder' --mount=~no-such-user/src true
	refused 125 'as in /:/host' --mount / true
	refused 125 'run-10:31: No such file' --mount run-10:31:/work true
	refused 125 'below /' --mount .:/work/.. true
	refused 125 'did you mean --mount?' -v .:/work true
	refused 125 'too large' --pids 18446744073709551615 true
	refused 125 'execution.json' --policy execution.json true
	refused 125 '--changes' --changes absent/layer.tar true
}

test_the_default_root_keeps_writes_in_memory() {
	eq "$(oci-run -- sh -c 'echo x >/usr/picket-test && rm /etc/passwd && cat /usr/picket-test')" x
	test ! -e /usr/picket-test
	test -e /etc/passwd
}

test_the_default_root_shows_nothing_private() {
	eq "$(oci-run -- find /home /root /tmp -mindepth 1)" ''
	eq "$(status oci-run -- test -e /etc/shadow)" 1
	eq "$(oci-run -- find /etc ! -type l ! -perm -o=r)" ''
	lacks "$(HIDDEN=1 oci-run -- env)" HIDDEN
}

test_the_default_root_hides_applications_and_homes() {
	mkdir -p upper/{etc/{app,apt},local/{env,passwd,sudo,other}} opt/{app,me} work/{etc,local}
	touch upper/etc/{app/key,pip.conf,apt/auth.conf} upper/local/{env,passwd,sudo,other}/note opt/{app,me}/note
	printf '%s\n' root:x:0:0::/usr/local/passwd:/bin/sh me:x:54321:54321::/usr/local/sudo:/bin/sh >upper/etc/passwd
	cat >script <<-'END'
		mount -t overlay -o lowerdir=/etc,upperdir=upper/etc,workdir=work/etc overlay /etc
		mount --bind upper/local /usr/local
		mount --bind opt /opt
		HOME=/usr/local/env SUDO_UID=54321 oci-run -- find /opt /usr/local -type f
		oci-run -- sh -c 'ls /etc/app /etc/pip.conf /etc/apt/auth.conf; ls /etc | grep -x app' 2>/dev/null || true
		HOME=/opt/me oci-run --mount /opt -- find /opt -type f
		HOME=/opt/me oci-run --mount /opt/me -- find /opt -type f
		HOME=/usr/bin oci-run --overlay none --mount /etc/pip.conf -- ls /etc/pip.conf
	END
	unshare -m sh -e script >seen
	eq "$(xargs <seen)" '/usr/local/other/note /opt/app/note /opt/me/note /etc/pip.conf'
}

test_the_default_root_has_what_programs_need_of_etc() {
	# shellcheck disable=SC2016
	local script='id -un; id -gn nobody; getent services https; date -d @0; awk "BEGIN { print 1 }"
		ldconfig -p | wc -l; . /etc/os-release; echo $ID; su nobody -s /bin/sh -c "id -u"
		dpkg-vendor --query vendor; apt-get indextargets --no-release-info | wc -l
		/usr/bin/python3 -c "import mimetypes, ssl
print(ssl.create_default_context().cert_store_stats(), mimetypes.guess_type(\"a.deb\"))"'
	eq "$(oci-run -- sh -ec "$script")" "$(env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -ec "$script")"
}

test_mounts_as_people_type_them() {
	mkdir run-10:30 a:b
	echo here | tee run-10:30/file >a:b/file
	ln -s run-10:30 link
	eq "$(oci-run --mount run-10:30:/w:overlay -- cat /w/file)" here
	eq "$(oci-run --mount "$PWD/a:b:$PWD/a:b" -- cat "$PWD/a:b/file")" here
	eq "$(oci-run --mount ./run-10:30/ -- cat "$PWD/run-10:30/file")" here
	eq "$(cd link && oci-run --mount . --workdir "$PWD" -- cat file)" here
	eq "$(cd link && oci-run --mount ../a:b -- cat "$(realpath ../a:b)/file")" here
	eq "$(HOME=$PWD oci-run --mount=~/a:b:/w -- cat /w/file)" here
	eq "$(status oci-run --mount . --workdir "$PWD" -- touch new)" 1
	oci-run --mount .:rw --workdir "$PWD" -- touch new
	test -e new
}

test_no_privileged_file_is_left_on_a_mount() {
	mkdir data
	oci-run --mount "$top/tests/e2e/privileges.py:/test.py" --mount data:/d:rw --workdir /d \
		--name box --detach
	(cd data && python3 "$top/tests/e2e/privileges.py" plant)
	picket exec box python3 /test.py try
	picket checkpoint --image-path saved box
	eq "$(status oci-run --from saved --files-only -- chmod u+s /d/plain)" 1
	eq "$(find data -perm /6000 -printf '%P\n' | sort | xargs)" 'folder folder/inner setgid setuid'
	eq "$(cat data/{setuid,setgid,capable})" hosthosthost
}

test_mounts() {
	mkdir data
	echo old >data/file
	eq "$(status oci-run --mount data:/d -- touch /d/new)" 1
	eq "$(oci-run --mount data:/d:overlay -- sh -c 'echo new >/d/file; cat /d/file')" new
	eq "$(<data/file)" old
	oci-run --mount data:/a/b:rw -- sh -c 'echo new >/a/b/file'
	eq "$(oci-run --mount data/file:/etc/file -- cat /etc/file)" new
}

test_a_mount_point_that_is_a_link_stays_inside_the_root() {
	busybox_root root
	mkdir outside data
	touch data/file
	ln -s "$PWD/outside" root/absolute
	ln -s ../../outside root/tmp/relative
	for link in /absolute /tmp/relative; do
		oci-run --rootfs root --overlay none --mount "data:$link/in" -- test -e "$link/in/file" ||
			eq $? 125
		eq "$(ls outside)" ''
	done
}

test_process_flags() {
	# shellcheck disable=SC2016
	eq "$(B=two oci-run --env A=one --env B --workdir /usr --user 7:9 -- \
		sh -c 'echo $A $B $PWD $(id -u) $(id -g)')" 'one two /usr 7 9'
	eq "$(oci-run --user nobody -- id -un)" nobody
	eq "$(oci-run -- printenv HOME)" /root
}

test_a_large_environment() {
	local big
	big=$(printf %0100000d 0)
	eq "$(A=$big B=$big C=$big oci-run -e A -e B -e C -- printenv A B C | wc -c)" 300003
}

test_rootfs_and_bundle() {
	busybox_root rootfs
	oci-run --rootfs rootfs -- touch /lost
	oci-run --rootfs rootfs --overlay none -- touch /kept
	test ! -e rootfs/lost
	picket spec
	eq "$(oci-run --bundle . -- ls /kept)" /kept
}

test_no_descriptor_leaks_in() {
	eq "$(oci-run -- sh -c 'ls /proc/$$/fd' 7</etc/passwd 9>out | xargs)" '0 1 2'
}

test_signals_are_forwarded() {
	oci-run -- sh -c 'trap "exit 3" USR1; echo ready; while :; do sleep 0.05; done' >out &
	retry 10 grep -q ready out
	kill -USR1 $!
	local code=0
	wait $! || code=$?
	eq $code 3
}

test_a_detached_sandbox_keeps_its_state() {
	eq "$(oci-run --name agent --detach)" agent
	picket exec agent sh -c 'echo kept >/note; (true &)'
	eq "$(picket exec agent cat /note)" kept
	picket kill agent
	retry 10 picket delete agent
}

test_an_execs_deadline_kills_its_descendants_only() {
	oci-run --name scoped --detach
	picket exec scoped sh -c 'sleep 1111 >/dev/null 2>&1 &'
	eq "$(status picket exec --timeout 200ms scoped sh -c 'setsid sleep 2222 & sleep 2222')" 124
	picket exec --timeout 200ms scoped sh -c 'sleep 2222 >/dev/null 2>&1 &'
	# shellcheck disable=SC2016
	retry 10 picket exec scoped sh -c '! grep -qs "222[2]" /proc/[0-9]*/cmdline'
	picket exec scoped sh -c 'grep -qs "111[1]" /proc/[0-9]*/cmdline'
	picket delete --force scoped
}

test_diff_ends_quietly_when_its_reader_does() {
	oci-run --name many --detach
	picket exec many sh -c 'cd /tmp; seq -f %050g 5000 | xargs touch'
	eq "$(picket diff many 2>words | head -n 1)" 'C /tmp'
	eq "$(<words)" ''
	has "$(picket diff many 2>&1 >/dev/full)" 'standard output: No space left'
	picket delete --force many
}

test_a_command_line_as_long_as_the_host_allows() {
	# shellcheck disable=SC2016,SC2046
	eq "$(oci-run -- sh -c 'echo $#' sh $(yes a | head -n 120000))" 120000
}

test_its_own_failure_is_125_whatever_the_words() {
	eq "$(status oci-run --policy 'exec job' -- true)" 125
}

test_an_ordinary_user() {
	install -d -o 54321 state data
	eq "$(as_user oci-run -- sh -c 'echo x >/etc/new; cat /etc/new; id -u')" $'x\n0'
	as_user oci-run --mount data:/d:rw -- touch /d/file
	eq "$(stat -c %u data/file)" 54321
	as_user oci-run --name mine --detach
	eq "$(as_user picket exec mine echo inside)" inside
	as_user picket delete --force mine
	eq "$(status as_user oci-run --memory 64M true 2>words)" 125
	has "$(<words)" cgroup
}

test_root_in_a_user_namespace_takes_no_state_from_another_user() {
	install -d -o 54322 -m 777 planted planted/job
	cp "$build/picket" .
	has "$(setpriv --reuid 54321 --regid 54321 --clear-groups unshare -r \
		./picket --root planted state job 2>&1)" 'belongs to another user'
}

test_the_users_terminal() {
	python3 - <<'END'
import fcntl, os, pty, struct, subprocess, termios
master, slave = pty.openpty()
def resize(rows): fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack('4H', rows, 90, 0, 0))
def expect(text):
    seen = b''
    while text not in seen: seen += os.read(master, 1)
    return seen
resize(31)
modes = termios.tcgetattr(slave)
guest = '''
import fcntl, os, signal, termios, time
try: fcntl.ioctl(0, termios.TIOCSTI, b"x")
except OSError: pass
signal.signal(signal.SIGWINCH, lambda *_: os.system("stty size"))
os.system("stty size")
time.sleep(60)
'''
run = subprocess.Popen(['setsid', '-c', 'oci-run', '/usr/bin/python3', '-c', guest],
                       stdin=slave, stdout=slave, stderr=slave)
expect(b'31 90\r\n')
resize(47)
expect(b'47 90\r\n')
while run.poll() is None:
    os.write(master, b'\3')
    try: run.wait(0.5)
    except subprocess.TimeoutExpired: pass
assert run.returncode == 130, run.returncode
assert termios.tcgetattr(slave) == modes
assert not fcntl.fcntl(slave, fcntl.F_GETFL) & os.O_NONBLOCK
termios.tcsetattr(slave, termios.TCSANOW, modes[:3] + [0] + modes[4:])
os.write(master, b'.')
assert b'x' not in os.read(slave, 100), 'the guest typed into the host terminal'
END
}

run_tests "$@"
