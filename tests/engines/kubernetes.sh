#!/bin/bash
# Picket as a RuntimeClass: etcd, the API server, a kubelet and containerd, with the files of
# contrib/. SHIM is "runc" for the stock shim, or "picket". Run by `./dev kubernetes`.
# shellcheck source=tests/e2e/engine-lib.sh
# shellcheck disable=SC2016 # jq and the guests' shells expand these
. "$(dirname "$0")/../e2e/engine-lib.sh"
# shellcheck source=tests/engines/cluster.sh
. "$top/tests/engines/cluster.sh"

engine_isolate "$@"

suite=kubernetes-${SHIM:=runc}-shim
readonly node=192.0.2.1
export KUBECONFIG=$work/kubeconfig

config_version_2() {
	cat - "$top/contrib/containerd-keep-runc.toml" <<-END
		version = 2
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		restrict_oom_score_adj = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		conf_dir = "$work/cni"
	END
}

config_version_3() {
	cat <<-END
		version = 3
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		[plugins."io.containerd.cri.v1.images".pinned_images]
		sandbox = "localhost/pause:1"
		[plugins."io.containerd.cri.v1.runtime"]
		restrict_oom_score_adj = true
		[plugins."io.containerd.cri.v1.runtime".cni]
		bin_dirs = ["/usr/lib/cni"]
		conf_dir = "$work/cni"
	END
}

# handler SUFFIX: prints the file of contrib/ for $SHIM.
handler() {
	if [ "$SHIM" = picket ]; then
		cat "$top/contrib/containerd$1.toml"
	else
		sed "s|^BinaryName = .*|BinaryName = \"$runtime\"|" "$top/contrib/containerd-runc-shim$1.toml"
	fi
}

start_cri() {
	mkdir cni
	jq -n '{cniVersion: "0.4.0", name: "pods", plugins: [{type: "bridge", bridge: "pods0", isGateway: true,
		ipam: {type: "host-local", subnet: "10.244.0.0/24", routes: [{dst: "0.0.0.0/0"}]}}]}' >cni/pods.conflist
	containerd --version
	if (($(major containerd) < 2)); then
		config_version_2 && handler ''
	else
		config_version_3 && handler -v3
	fi >containerd.toml
	start_containerd
	image_archive $image /bin/sh | ctr -n k8s.io images import - >/dev/null
	image_archive localhost/pause:1 /bin/pause | ctr -n k8s.io images import - >/dev/null
}

# pod NAME SPEC [ANNOTATIONS]: both are jq, where box(NAME; SCRIPT) is a container. There is no
# scheduler, so each pod names its node.
pod() {
	jq -n --arg name "$1" --arg image $image 'def box($name; $script):
		{name: $name, image: $image, imagePullPolicy: "Never", command: ["sh", "-c", $script]};
		def shared: {volumeMounts: [{name: "shared", mountPath: "/shared"}, {name: "settings", mountPath: "/settings"}]};
		{apiVersion: "v1", kind: "Pod", metadata: {name: $name, annotations: {'"${3:-}"'}},
		spec: ({nodeName: "node", runtimeClassName: "picket", volumes: [{name: "shared", emptyDir: {}},
		{name: "settings", configMap: {name: "settings"}}]} + {'"$2"'})}' |
		kubectl create --validate=false -f - >/dev/null
}

get() { kubectl get pod "$1" -o json | jq -r "$2"; }
in_duo() { kubectl exec duo -c "$1" -- "${@:2}"; }
ready() {
	kubectl wait --for condition=Ready --timeout 60s "pod/$1" >/dev/null ||
		fail "$(kubectl get events -o custom-columns=:message --field-selector "involvedObject.name=$1")"
}
ending() {
	retry 60 prints exitCode get "$1" '.status.containerStatuses[0].state.terminated'
	get "$1" ".status.containerStatuses[0].state.terminated | \"\(.exitCode) \(.$2)\""
}

set_up() {
	ip link add node0 type bridge
	ip address add $node/24 dev node0
	ip link set node0 up
	mkdir /etc/picket /var/log/picket
	jq '.grantable = ["10.99.0.0/24"]' "$top/contrib/policy.json" >/etc/picket/policy.json
	start_api_server
	start_cri
	retry 120 prints Active kubectl get namespace default
	start_kubelet ''
	kubectl create --validate=false -f "$top/contrib/runtimeclass.yaml" >/dev/null
	kubectl create configmap settings --from-literal key=value >/dev/null
	retry 120 prints ' Ready' kubectl get node node
	pod duo 'containers: [box("web"; "httpd -h /www; echo out; echo err >&2; exec pause") + shared,
		box("side"; "trap \"echo terminated; sleep 1; exit 0\" TERM; echo side
			until rm /shared/quit 2>/dev/null; do sleep 0.2; done; exit 1") + shared]'
	ready duo
}

test_logs() {
	eq "$(kubectl logs duo -c web | sort | xargs)" 'err out'
	eq "$(kubectl logs duo -c side)" side
}

test_exec() {
	eq "$(in_duo web hostname)" duo
	eq "$(status in_duo web sh -c 'exit 7')" 7
	eq "$(seq 20000 | kubectl exec -i duo -c web -- md5sum)" "$(seq 20000 | md5sum)"
	has "$(on_terminal "kubectl exec -it duo -c web -- sh -c '$await_size'")" sized-2
}

test_containers_share_only_what_a_pod_does() {
	in_duo web sh -c 'touch /tmp/mine; echo across >/shared/f'
	in_duo side test ! -e /tmp/mine
	lacks "$(in_duo side ps)" httpd
	eq "$(in_duo side sh -c 'cat /shared/f /settings/key; echo; wget -qO- http://127.0.0.1/' | xargs)" \
		'across value served'
}

test_pod_address_and_port_forward() {
	eq "$(curl -sm 5 "http://$(get duo .status.podIP)/")" served
	kubectl port-forward duo 8080:80 &
	retry 10 prints served curl -sm 2 http://127.0.0.1:8080/
}

measured() {
	kubectl get --raw /api/v1/nodes/node/proxy/stats/summary | jq -e \
		'[.pods[] | select(.podRef.name == "duo") | .containers[]? | select(.memory.workingSetBytes > 0)] | length == 2'
}

test_statistics() { retry 40 measured; }

has_network_metrics() {
	kubectl get --raw /api/v1/nodes/node/proxy/stats/summary | jq -e \
		'[.pods[] | select(.podRef.name == "duo") | .network.interfaces[]?.name] == ["eth0"]'
}

test_network_statistics() { retry 40 has_network_metrics; }

test_one_container_restarts() {
	in_duo web touch /shared/quit
	retry 60 prints 'side:1:true web:0:true' get duo \
		'[.status.containerStatuses[] | "\(.name):\(.restartCount):\(.ready)"] | sort | join(" ")'
	eq "$(in_duo side wget -qO- http://127.0.0.1/)" served
}

test_init_container_and_exit_code() {
	pod job 'restartPolicy: "Never", initContainers: [box("init"; "echo why >/shared/f") + shared],
		containers: [box("job"; "cat /shared/f >/dev/termination-log; exit 42") + shared]'
	eq "$(ending job message)" '42 why'
}

test_shared_pids() {
	pod pids 'shareProcessNamespace: true, containers: [box("one"; "exec sleep 4321"), box("two"; "exec pause")]'
	ready pids
	has "$(kubectl exec pids -c two -- ps)" 'sleep 4321'
}

test_debug_sees_its_target() {
	kubectl debug duo -q --profile general --image $image --image-pull-policy Never -c debugger --target web \
		-- sh -c 'ps; echo listed'
	retry 60 prints listed kubectl logs duo -c debugger
	has "$(kubectl logs duo -c debugger)" httpd
}

test_own_user_namespace() {
	(($(major containerd) >= 2)) || skip 'hostUsers needs containerd 2'
	[ "$SHIM" = runc ] || kubectl get node node -o json |
		jq -e '.status.runtimeHandlers[] | select(.name == "picket").features.userNamespaces' ||
		skip 'this containerd asks only the runc shim whether it has user namespaces'
	pod mapped 'hostUsers: false, containers: [box("one"; "httpd -h /www; touch /shared/f /new; exec pause") + shared,
		box("two"; "exec pause") + shared]'
	ready mapped
	retry 10 prints '0 key served' kubectl exec mapped -c two -- sh -c \
		'echo $(stat -c %u /shared/f) $(ls /settings) $(wget -qO- http://127.0.0.1/)'
	[[ $(kubectl exec mapped -c two -- cat /proc/self/uid_map | xargs) == '0 '[1-9]*' 65536' ]]
	kubectl exec mapped -c one -- test -O /new
}

test_security_context() {
	pod strict 'restartPolicy: "Never",
		securityContext: {runAsUser: 12, runAsGroup: 34, seccompProfile: {type: "RuntimeDefault"}},
		containers: [box("strict"; "echo $(id -u):$(id -g); touch /tmp/x; grep CapBnd /proc/self/status") +
		{securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}}}]'
	eq "$(ending strict reason)" '0 Completed'
	eq "$(kubectl logs strict | grep -cE '12:34|Read-only|0000000000000000')" 3
}

test_out_of_memory() {
	pod hog 'restartPolicy: "Never", containers: [box("hog"; "sleep 1; exec dd if=/dev/zero of=/dev/null bs=400M count=1") +
		{resources: {limits: {memory: "128Mi"}}}]'
	eq "$(ending hog reason)" '137 OOMKilled'
}

test_a_pod_asks_for_its_own_egress() {
	needs_picket
	serve 10.99.0.1
	serve 10.99.0.2
	pod asker 'restartPolicy: "Never", containers: [box("asker";
		"wget -qO- http://10.99.0.1/; wget -qO- http://10.99.0.2/ 2>/dev/null || echo refused")]' \
		'"io.picket.allow": "10.99.0.1"'
	eq "$(ending asker reason)" '0 Completed'
	eq "$(kubectl logs asker | xargs)" 'served refused'
	eq "$(<"$work/10.99.0.2.log")" ''
	retry 10 grep -q '10\.99\.0\.2.*"verdict":"deny"' -r /var/log/picket
}

# Last in order, since it takes the other tests' pod away.
test_with_grace_all_is_deleted() {
	kubectl logs -f duo -c side >output &
	retry 10 grep -q side output
	kubectl delete pod duo --timeout 20s
	grep terminated output
	kubectl delete pods --all --grace-period 1 --timeout 60s
	retry 10 eval '[ -z "$(ctr -n k8s.io task ls -q)" ]'
}

set_up
run_tests "$@"
