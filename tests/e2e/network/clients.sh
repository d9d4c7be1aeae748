#!/bin/bash
# Package managers and runtimes under egress rules and the credential broker. See `./dev clients`.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/world.sh"
needs_root
need python3 python3-pip curl iproute2 openssl jq git golang-go openjdk-17-jdk-headless \
	tinyproxy-bin dropbear-bin openssh-client
# Other builds of Node bring their own npm, and conflict with Debian's.
type npm >/dev/null 2>&1 || need nodejs npm
isolate "$@"
world_start
world_start_proxy
link=host

readonly secret=s3cr3t-0f-the-t3st

publish_python() {
	mkdir -p simple/demo demo-1.dist-info
	printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' >demo-1.dist-info/METADATA
	printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >demo-1.dist-info/WHEEL
	: >demo-1.dist-info/RECORD
	echo 'print("hello")' >demo.py
	/usr/bin/python3 -m zipfile -c simple/demo/demo-1-py3-none-any.whl demo.py demo-1.dist-info
}

publish_node() {
	mkdir package
	echo '{"name": "demo", "version": "1.0.0"}' >package/package.json
	echo 'console.log("hello")' >package/index.js
	tar czf demo.tgz package
	jq '{name, "dist-tags": {latest: .version},
		versions: {(.version): (. + {dist: {tarball: "http://good.test/demo.tgz"}})}}' \
		package/package.json >demo
}

publish_git() {
	git init -q repository
	echo hello >repository/greeting
	git -C repository add greeting
	git -C repository -c user.name=Test -c user.email=test@good.test commit -qm Greet
	git -C repository update-server-info
}

publish_debian() {
	mkdir -p debian deb/DEBIAN
	printf 'Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: Test\nDescription: demo\n' \
		>deb/DEBIAN/control
	echo hello >deb/greeting
	dpkg-deb --build deb debian/demo.deb >/dev/null
	{
		cat deb/DEBIAN/control
		echo 'Filename: ./demo.deb'
		echo "Size: $(stat -c %s debian/demo.deb)"
		echo "SHA256: $(sha256sum <debian/demo.deb | cut -c1-64)"
	} >debian/Packages
}

build_programs() {
	cat >Fetch.java <<-'END'
		public class Fetch {
			public static void main(String[] url) throws Exception {
				new java.net.URL(url[0]).openStream().transferTo(System.out);
			}
		}
	END
	cat >fetch.go <<-'END'
		package main
		import ("io"; "log"; "net/http"; "os")
		func main() {
			request, _ := http.NewRequest("GET", os.Args[1], nil)
			request.Header.Set("Authorization", os.Getenv("TOKEN"))
			response, err := http.DefaultClient.Do(request)
			if err != nil { log.Fatal(err) }
			io.Copy(os.Stdout, response.Body)
		}
	END
	javac Fetch.java
	CGO_ENABLED=0 GOCACHE=$cache/go go build fetch.go
}

(cd "$world/www" && publish_python && publish_node && publish_git && publish_debian)
(cd "$world/share" && build_programs)
echo "$secret" >"$world/token"

# fetches SCRIPT: it prints "hello" when $url is the allowed host, and fails on another.
fetches() {
	local run=(--allow good.test -- env -i PATH=/usr/bin:/usr/sbin HOME=/tmp)
	eq "$(sandbox "${run[@]}" url=http://good.test sh -ec "$1")" hello
	forget
	[ "$(status sandbox "${run[@]}" url=http://evil.test sh -ec "$1" 2>said)" != 0 ]
	has "$(cat said)" 'evil.test'
	lacks "$(cat said)" 'timed out'
	lacks "$(seen)" evil
}

each_curl() { fetches 'curl -fsS $url'; }
each_java() { fetches 'java -cp /mnt Fetch $url'; }
each_go() { fetches '/mnt/fetch $url'; }
each_git() { fetches 'git clone -q $url/repository/.git copy; cat copy/greeting'; }

each_pip() {
	fetches 'PIP_CONFIG_FILE=/dev/null pip install -v --retries 0 --disable-pip-version-check -t . \
		--trusted-host ${url#*//} -i $url/simple demo >&2; python3 -m demo'
}

each_npm() {
	fetches 'npm install --loglevel error --no-audit --no-update-notifier --fetch-retries 0 --registry $url demo >&2
		node -r demo -e 0'
}

each_apt() {
	fetches 'mkdir -p etc lists/partial; echo "deb [trusted=yes] $url/debian ./" >etc/sources.list
		echo "Dir::Etc \"/tmp/etc\"; Dir::State \"/tmp\"; Dir::Cache \"/tmp\"; Dir::State::status \"/dev/null\";
			APT::Sandbox::User \"root\";" >apt.conf
		export APT_CONFIG=/tmp/apt.conf
		apt-get -qq update; apt-get -qq download demo; dpkg-deb -x demo_*.deb .; cat greeting'
}

# brokered SCRIPT: with no set-up it trusts the broker, and the server gets the secret.
brokered() {
	forget
	SSL_CERT_FILE=$world/ca.pem sandbox --allow good.test --secret "TOKEN=$world/token@good.test" -- \
		sh -ec "$1"
	has "$(seen)" "${2:-$secret}"
}

each_runtime_trusts_the_broker() {
	brokered 'curl -fsS -H "Authorization: $TOKEN" https://good.test'
	brokered '/mnt/fetch https://good.test'
	brokered 'node -e "fetch(\"https://good.test\", {headers: {authorization: process.env.TOKEN}})"'
	brokered 'python3 -c "import os, urllib.request as u; u.urlopen(u.Request(\"https://good.test\",
		headers={\"Authorization\": os.environ[\"TOKEN\"]}))"'
	brokered 'git -c "http.extraHeader=Authorization: $TOKEN" clone -q https://good.test/repository/.git copy'
	brokered 'PIP_CONFIG_FILE=/dev/null pip download -q --disable-pip-version-check \
		-i "https://me:$TOKEN@good.test/simple" demo' "$(printf me:%s "$secret" | base64)"
}

# No name server answers at that port, so only the proxy can have found the host.
test_clients_work_through_a_proxy_with_a_login_and_a_secret() {
	local flags=(--proxy "$world_proxy" --dns 192.0.2.1:1)
	eval "$(declare -f sandbox | sed '1s/sandbox/sandbox_directly/')"
	# shellcheck disable=SC2317
	sandbox() { sandbox_directly "${flags[@]}" "$@"; }
	each_curl
	each_git
	each_pip
	each_npm
	each_apt
	each_runtime_trusts_the_broker
	brokered 'npm view --globalconfig /dev/null --registry https://good.test --//good.test/:_authToken=$TOKEN demo name'
	has "$(<"$world/proxy.log")" 'CONNECT good.test:443'
}

test_ssh_logs_in_through_a_forwarded_agent() {
	mkdir -m 700 home home/.ssh
	ssh-keygen -qt ed25519 -N '' -f key
	cp key.pub home/.ssh/authorized_keys
	dropbearkey -t ed25519 -f host-key >/dev/null 2>&1
	ssh-agent -Da "$PWD/agent" >/dev/null &
	started=($!)
	ip netns exec world sh -c 'mount --bind home ~root && exec dropbear -FEs -r host-key -P pid -p 22' 2>server &
	started+=($!)
	trap 'kill "${started[@]}"' EXIT
	retry 20 env SSH_AUTH_SOCK=agent ssh-add -q key
	retry 20 grep -q 'Not backgrounding' server
	rm key

	local ssh=(--allow good.test:22 --env SSH_AUTH_SOCK=/run/agent.sock --
		ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o LogLevel=error good.test echo inside)
	eq "$(sandbox --socket agent:/run/agent.sock "${ssh[@]}")" inside
	has "$(sandbox "${ssh[@]}" 2>&1)" 'Permission denied'
}

on_each_link
run_tests "$@"
