#!/bin/bash
# Package managers and runtimes under egress rules and the credential broker. See `./dev clients`.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$(dirname "$0")/world.sh"
needs_root
need python3 python3-grpcio python3-pip curl iproute2 openssl jq git golang-go openjdk-17-jdk-headless \
	tinyproxy-bin dropbear-bin openssh-client
# Other builds of Node bring their own npm, and conflict with Debian's.
type npm >/dev/null 2>&1 || need nodejs npm
isolate "$@"
world_start
world_start_site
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
	echo '<a href="demo-1-py3-none-any.whl">demo</a>' >simple/demo/index.html
}

publish_node() {
	mkdir package
	echo '{"name": "demo", "version": "1.0.0"}' >package/package.json
	echo 'console.log("hello")' >package/index.js
	tar czf demo.tgz package
	jq '{name, "dist-tags": {latest: .version},
		versions: {(.version): (. + {dist: {tarball: "http://good.test/demo.tgz"}})}}' \
		package/package.json >demo
	mkdir secure
	sed 's|http://good.test|https://good.test:9443|' demo >secure/demo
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

# under SET SCRIPT: runs it with a rule set moved to site.js, which is at $url.
under() {
	forget
	SSL_CERT_FILE=$world/ca.pem sandbox --allow "@$1=good.test:9443" -- \
		env PATH=/usr/bin:/usr/sbin url=https://good.test:9443 sh -ec "$2"
}

each_git_clones_and_does_not_push() {
	local job='git clone -q $url/repository/.git copy; cd copy; cat greeting; git fetch -q; git push -q origin HEAD:refs/heads/new'
	eq "$(under git "$job" 2>said || echo failed)" $'hello\nfailed'
	has "$(<said)" 403
	has "$(seen)" '2.0 POST /repository/.git/git-upload-pack'
	lacks "$(seen)" 'POST /repository/.git/git-receive-pack'
	eq "$(git -C "$world/www/repository" branch --list new)" ''
	# It is the rule that stops it, and nothing else.
	SSL_CERT_FILE=$world/ca.pem sandbox --allow '* good.test:9443' -- env url=https://good.test:9443 sh -ec "$job"
	git -C "$world/www/repository" branch -D new
}

each_npm_installs_and_does_not_publish() {
	eq "$(under npm 'npm config set registry=$url/secure/ //good.test:9443/secure/:_authToken=token update-notifier=false
		npm install --loglevel error --no-audit demo >&2; node -r demo -e 0
		cd node_modules/demo; sed -i s/1.0.0/2.0.0/ package.json; npm publish >&2' 2>said || echo failed)" $'hello\nfailed'
	has "$(<said)" E403
	lacks "$(seen)" PUT
}

test_pip_and_apt_download_under_their_rule_sets() {
	eq "$(under pip 'PIP_CONFIG_FILE=/dev/null pip install -q --disable-pip-version-check -t . -i $url/simple demo >&2
		python3 -m demo; curl -s -o /dev/null -w "%{http_code}" -d x $url/legacy/' | xargs)" 'hello 403'
	eq "$(under apt 'mkdir -p etc lists/partial; echo "deb [trusted=yes] $url/debian ./" >etc/sources.list
		set -- -qq -o Dir::Etc=/tmp/etc -o Dir::State=/tmp -o Dir::Cache=/tmp -o Dir::State::status=/dev/null \
			-o APT::Sandbox::User=root -o Acquire::https::Proxy=DIRECT
		apt-get "$@" update >&2; apt-get "$@" download demo >&2; dpkg-deb -x demo_*.deb .; cat greeting')" hello
}

test_java_trusts_the_broker_and_what_it_did_before() {
	local fetch='java -cp /mnt Fetch https://good.test:9443; java -cp /mnt Fetch https://evil.test'
	mkdir -p "$world/share/java/lib/security"
	keytool -importcert -noprompt -storetype JKS -storepass changeit -file "$world/ca.pem" \
		-keystore "$world/share/java/lib/security/cacerts"
	SSL_CERT_FILE=$world/ca.pem sandbox --allow 'GET good.test:9443' --allow evil.test --env JAVA_HOME=/mnt/java \
		--name java --detach -- sleep 600
	eq "$(picket exec java sh -ec "$fetch")" hellohello
	picket checkpoint --image-path image --leave-running java
	SSL_CERT_FILE=$world/ca.pem picket rollback java image
	eq "$(picket exec java sh -ec "$fetch")" hellohello
	picket delete --force java
	eq "$(sandbox --ca "$world/ca.pem" --allow 'GET good.test:9443' --allow evil.test -- sh -ec "$fetch")" hellohello
}

test_grpc_calls_are_judged_and_carry_a_secret() {
	cp "$top/tests/e2e/network/rpc.py" "$world/share/"
	ip netns exec world /usr/bin/python3 "$world/share/rpc.py" serve "$world/server.pem" >served &
	trap 'kill $!' EXIT
	retry 20 grep -qs ready served
	eq "$(SSL_CERT_FILE=$world/ca.pem sandbox --allow 'POST good.test:50051/test.Open/*' \
		--secret "TOKEN=$world/token@good.test:50051" -- /usr/bin/python3 /mnt/rpc.py call | paste -sd'|')" \
		"${secret//?/*}|200 in step|NOT_FOUND ${secret//?/*}|PERMISSION_DENIED --allow 'POST good.test:50051/test.Shut/Echo'"
	has "$(<served)" "$secret"
}

on_each_link
run_tests "$@"
