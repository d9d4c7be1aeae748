#!/bin/bash
# The examples for agents, contrib/recipes/session and contrib/agent.py, with a mock package index.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/network/world.sh"
needs_root
need python3 python3-pip curl iproute2 openssl jq
isolate "$@"
world_start

readonly image=/run/python
"$top/tests/e2e/images/python" oci $image config='{"Cmd": ["python3"], "User": "1000", "Env": [
	"PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_INDEX_URL=http://good.test/simple", "PIP_TRUSTED_HOST=good.test"]}'
mkdir -p "$world/www/simple/greeting"
python3 -IS - "$world/www/simple/greeting/greeting-1.0-py3-none-any.whl" <<-'END'
	import sys, zipfile
	with zipfile.ZipFile(sys.argv[1], "w") as wheel:
	    wheel.writestr("greeting.py", "")
	    wheel.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
	    wheel.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
	    wheel.writestr("greeting-1.0.dist-info/RECORD", "")
END

# check_session [COMMAND...]: runs the script through that command.
check_session() {
	forget
	"$@" sh -c 'mkdir project && echo greeting >project/requirements.txt'
	"$@" sh -s oci:$image project <"$top/contrib/recipes/session" >told
	has "$(<told)" 'Successfully installed greeting-1.0
greeting
the answer is 42
greeting
refused: good.test (--allow good.test)
diff --git a/answer b/answer'
	eq "$(grep -c '^http good.test /simple/greeting/ ' "$world/seen")" 1
	eq "$(cat project/* | xargs)" '42 greeting'
	eq "$("$@" picket list -q)" ''
}

test_a_whole_session() { check_session env; }

test_a_whole_session_as_an_ordinary_user() {
	mount -t tmpfs tmpfs /var/tmp # where the user's key is made
	install -d -o 54321 -m 700 home bin
	cp "$build"/{oci-run,picket,picket-{creator,sentry,layer,digest,unpack,diff}} bin/
	cd home
	check_session setpriv --reuid 54321 --regid 54321 --clear-groups \
		env -i HOME="$PWD" XDG_RUNTIME_DIR="$PWD" PATH="$OLDPWD/bin:/usr/bin"
}

test_the_loop_rolls_back_and_collects() {
	mkdir project
	echo 0 >project/answer
	"$top/contrib/agent.py" project out >told
	eq "$(cut -d: -f1 told | head -n 3 | paste -sd,)" 'kept,rolled back,kept'
	eq "$(tar -xOf out/changes.tar --wildcards '*answer')" 42
	has "$(tar -tf out/changes.tar)" NOTES
	eq "$(cat project/*)" 0
	picket audit verify out/*.jsonl
	has "$(picket audit show --exec step1 out/*.jsonl)" 'path="answer", flags=O_WRONLY'
}

test_each_method_of_the_class() {
	mkdir project
	echo given >input
	PYTHONPATH=$top/contrib python3 -B - oci:$image <<-'END'
		import agent, sys
		box = agent.Sandbox("project", "out", sys.argv[1])
		try:
		    connect = """python3 -Sc 'import socket; socket.create_connection(("good.test", 80))'"""
		    with box.network("good.test"):
		        assert box.run(connect).returncode == 0
		    assert box.run(connect).refusals[0]["fix"] == "--allow good.test"
		    assert box.run("sleep 60", "--timeout", "50ms").reason == "timeout"
		    assert box.run("exit 124").reason == "exit"
		    assert box.run(r"printf '\377'").stdout == "\ufffd"
		    box.copy_in("input", "/src")
		    box.spawn("shell", "sh")
		    address = box.publish(8000)
		    box.feed("shell", "word=$(cat input)\n")
		    box.save("saved")
		    box.feed("shell", "word=lost\n")
		    box.roll_back("saved")
		    assert box.feed("shell", "echo $word >/tmp/word; echo $word >&2\n") == "given\n"
		    assert box.publish(8000) == address
		    box.copy_out("/tmp/word", "output")
		    box.apply()
		finally:
		    box.stop()
	END
	eq "$(cat output project/* | xargs)" 'given given'
}

run_tests "$@"
