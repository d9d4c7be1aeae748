# shellcheck shell=bash
# The parts of a one-node cluster. They run in the folder $work, on the address $node, and log to
# logs/. The administrator's credentials go to $KUBECONFIG.
# shellcheck disable=SC2154

start_api_server() {
	local token
	token=$(openssl rand -hex 16)
	(umask 077 && echo "$token,admin,admin,system:masters" >tokens.csv && openssl genrsa -out accounts.key)
	etcd --data-dir etcd --unsafe-no-fsync >logs/etcd 2>&1 &
	kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir "$work/certs" \
		--advertise-address "$node" --token-auth-file tokens.csv --service-cluster-ip-range 10.96.0.0/24 \
		--service-account-issuer test --service-account-key-file accounts.key \
		--service-account-signing-key-file accounts.key --disable-admission-plugins ServiceAccount \
		--kubelet-preferred-address-types InternalIP >logs/apiserver 2>&1 &
	jq -n --arg token "$token" --arg server https://"$node":6443 --arg authority "$work/certs/apiserver.crt" '{
		apiVersion: "v1", kind: "Config", "current-context": "test",
		clusters: [{name: "test", cluster: {server: $server, "certificate-authority": $authority}}],
		users: [{name: "test", user: {token: $token}}],
		contexts: [{name: "test", context: {cluster: "test", user: "test"}}]}' >"$KUBECONFIG"
}

# start_kubelet RESOLV.CONF: the file from which pods get their resolver, or the empty string.
start_kubelet() {
	local setting file
	# The kubelet insists on these values. It is shown plain files, and the real ones stay as they are.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=$(mktemp)
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
	jq -n --arg plugins "$work/plugins" --arg resolver "$1" '{apiVersion: "kubelet.config.k8s.io/v1beta1",
		kind: "KubeletConfiguration", containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}},
		authorization: {mode: "AlwaysAllow"}, cgroupDriver: "cgroupfs", failCgroupV1: false,
		failSwapOn: false, oomScoreAdj: 0, maxOpenFiles: 4096, makeIPTablesUtilChains: false,
		resolvConf: $resolver, volumePluginDir: $plugins, imageGCHighThresholdPercent: 100,
		evictionHard: {"memory.available": "10Mi"}}' >kubelet.json
	kubelet --config kubelet.json --kubeconfig "$KUBECONFIG" --node-ip "$node" >logs/kubelet 2>&1 &
}
