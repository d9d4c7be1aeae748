#!/bin/bash
# Images from a real registry, podman and Docker. Run by `./dev images`.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # the guests' shells expand these
. "$(dirname "$0")/../e2e/engine-lib.sh"
# shellcheck source=tests/e2e/images/lib.sh
. "$top/tests/e2e/images/lib.sh"

engine_isolate "$@"

readonly registry=localhost:5000 user=54321
readonly app=$registry/team/app:1
readonly config='{"Env": ["PATH=/bin", "A=two words"], "User": "app", "WorkingDir": "/t", "Entrypoint": ["env"],
	"Cmd": ["sh", "-c", "id -u; id -g; id -G | xargs -n1 | sort -u; pwd; env | sort"]}'
# Engines add the mount points and the files of /etc that are left out here.
readonly listing='find /bin /etc/passwd /etc/group /t /tmp | sort | xargs stat -c "%N %A %u:%g %t:%T %Y"
	find /bin /t -type f | sort | xargs stat -c "%n %s %h"; find /bin /t -type f | sort | xargs md5sum'

as=()
run() { timeout 100 "${as[@]}" "$work/programs/oci-run" --root "$PWD/state" "$@"; }
pk() { timeout 100 "${as[@]}" "$work/programs/picket" --root "$PWD/state" "$@"; }
in_podman() { podman run --rm --network none --runtime runc "$@"; }
without_engines_own() { grep -v '^\(container\|HOSTNAME\|TERM\)='; }

start_registry() {
	openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext subjectAltName=DNS:localhost \
		-keyout key.pem -out cert.pem 2>/dev/null
	install -D cert.pem /etc/containers/certs.d/$registry/ca.crt
	htpasswd -Bbc logins tester secret 2>/dev/null
	cat >registry.yml <<-END
		version: 0.1
		storage: {filesystem: {rootdirectory: $work/registry}}
		http: {addr: "127.0.0.1:5000", tls: {certificate: cert.pem, key: key.pem}}
		auth: {htpasswd: {realm: test, path: logins}}
	END
	setsid env -i docker-registry serve registry.yml >logs/registry 2>&1 &
	disown
	retry 10 prints :5000 ss -ltn || die "$(cat logs/registry)"
}

set_up() {
	export CONTAINERS_CONF=$work/containers.conf REGISTRY_AUTH_FILE=$work/auth.json
	cat >"$CONTAINERS_CONF" <<-END
		[containers]
		default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
		default_sysctls = []
		[engine]
		cgroup_manager = "cgroupfs"
		events_logger = "file"
	END
	: >/etc/containers/registries.conf
	rm -rf /etc/containers/registries.conf.d
	start_registry
	podman login -u tester --password-stdin $registry <<<secret
	rich_script | make_image oci layout config="$config"
	skopeo copy -q oci:layout docker://$app
	podman pull -q $app
	in_podman $app | without_engines_own >process
	in_podman -u 0 $app sh -c "$listing" >tree
	grep -q '^A=two words$' process && grep -q /t/opaque/kept/new tree
}

# is_as_under_podman REF
is_as_under_podman() {
	run --image "$1" | without_engines_own | diff "$work/process" -
	run --image "$1" -u 0 -- sh -c "$listing" | diff "$work/tree" -
}

# refused PART COMMAND...
refused() {
	[ "$(status "${@:2}" 2>errors)" != 0 ] || fail "not refused: ${*:2}"
	has "$(<errors)" "$1"
}

test_from_a_registry() {
	is_as_under_podman $app
	eq "$(pk image list -q)" "sha256:$(podman image inspect -f '{{.Id}}' $app)"
	is_as_under_podman "${app%:*}@$(skopeo inspect -f '{{.Digest}}' docker://$app)"
}

test_from_a_registry_without_root() {
	install -o $user -m 600 "$REGISTRY_AUTH_FILE" auth.json
	chown $user .
	as=(setpriv --reuid "$user" --regid "$user" --clear-groups env HOME="$PWD" REGISTRY_AUTH_FILE="$PWD/auth.json")
	is_as_under_podman $app
}

test_in_dockers_format_with_zstd_and_for_several_platforms() {
	skopeo copy -q --format v2s2 "oci:$work/layout" docker://$registry/docker
	is_as_under_podman $registry/docker
	rich_script zstd | make_image oci layout config="$config" index=arm64,amd64
	skopeo copy -q --all oci:layout docker://$registry/several
	is_as_under_podman $registry/several
}

test_from_podman() {
	podman save -q -o docker.tar $app
	podman save -q --format oci-archive -o oci.tar $app
	podman save -q --format oci-dir -o layout $app
	for reference in docker-archive:docker.tar oci-archive:oci.tar oci:layout containers-storage:$app; do
		is_as_under_podman "$reference"
		pk image remove "$reference"
	done
}

test_from_docker() {
	local daemon flags=(--bridge none --iptables=false)
	(($(major dockerd) > 20)) || flags+=(--oom-score-adjust 0)
	dockerd "${flags[@]}" >"$work/logs/dockerd" 2>&1 &
	daemon=$!
	retry 60 prints 'Server Version' docker info
	podman save -q $app | docker load
	docker save $app >saved.tar
	kill $daemon
	wait $daemon || true
	is_as_under_podman docker-archive:saved.tar
}

test_a_tag_moves_only_at_a_pull() {
	push() {
		{ shell_layer && echo "file version text=$1"; } | make_image oci layout
		skopeo copy -q oci:layout docker://$registry/moving
		skopeo copy -q oci:layout containers-storage:localhost/moving
	}
	push 1
	eq "$(run --image $registry/moving cat version) $(run --image containers-storage:localhost/moving cat version)" '1 1'
	push 2
	eq "$(run --image $registry/moving cat version) $(run --image containers-storage:localhost/moving cat version)" '1 2'
	pk image pull $registry/moving
	eq "$(PATH=/nowhere "$work/programs/oci-run" --root state --image $registry/moving:latest cat version)" 2

	# A pull that finds nothing new fetches no layer.
	local layer before
	layer=$(skopeo inspect -f '{{index .Layers 0}}' docker://$registry/moving)
	before=$(grep -c "GET /v2/moving/blobs/$layer" "$work/logs/registry")
	pk image pull $registry/moving
	eq "$(grep -c "GET /v2/moving/blobs/$layer" "$work/logs/registry")" "$before"
}

test_failures_name_their_cause() {
	local digest
	REGISTRY_AUTH_FILE=$PWD/none.json refused 'authentication required' run --image $app
	refused 'manifest unknown' run --image $registry/missing
	refused 'needs skopeo' env PATH=/nowhere "$work/programs/picket" --root state image pull $app
	refused 'twice --disk' run --disk 100K --image $app
	echo layer | make_image oci arm arch=arm64
	skopeo copy -q oci:arm docker://$registry/arm
	refused 'wrong architecture' run --image $registry/arm

	printf 'layer\nfile damaged\n' | make_image oci damaged
	skopeo copy -q oci:damaged docker://$registry/damaged
	digest=$(skopeo inspect -f '{{index .Layers 0}}' docker://$registry/damaged)
	printf XX | dd of="$work/registry/docker/registry/v2/blobs/sha256/${digest:7:2}/${digest:7}/data" \
		bs=1 seek=20 conv=notrunc status=none
	refused 'Digest did not match' run --image $registry/damaged
	eq "$(find state/@data/images -mindepth 1 ! -name drafts)" ''
}

is_fetching() { pgrep -x skopeo -r S,R,D >/dev/null; }

test_a_fetch_ends_with_its_caller() {
	local puller server
	server=$(pgrep -x docker-registry)
	kill -STOP "$server"
	"$work/programs/picket" --root state image pull $app &
	puller=$!
	retry 20 is_fetching
	kill -KILL $puller
	retry 5 eval '! is_fetching' || { kill -CONT "$server" && false; }
	kill -CONT "$server"
	is_as_under_podman $app
	eq "$(ls state/@data/images/drafts)" ''
}

set_up
run_tests "$@"
