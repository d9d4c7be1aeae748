#!/bin/bash
# The scripts of contrib/recipes, with real programs and mock servers.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/../e2e/lib.sh"
# shellcheck source=tests/e2e/network/world.sh
. "$top/tests/e2e/network/world.sh"
needs_root
need python3 iproute2 openssl jq git qemu-system-x86 busybox-static cpio
type npm >/dev/null 2>&1 || need npm

install_tools() { npm install --global --prefix "$1" @openai/codex @modelcontextprotocol/server-filesystem; }
install_wasmer() { micromamba create -y -q -p "$1" -c conda-forge wasmer; }

TOOLS=$(cached_root "$cache/recipe-tools" install_tools)
browser_root=$(debian_root browser chromium python3 python3-websocket)
kernel=$(debian_package trixie linux-image-cloud-amd64)
! type micromamba >/dev/null 2>&1 || PATH=$PATH:$(cached_root "$cache/wasmer" install_wasmer)/bin
export TOOLS PATH=$top/contrib/recipes:$PATH
isolate "$@"
world_start

test_a_coding_agent_works_with_a_key_that_it_never_sees() {
	mkdir project && cd project && git init -q
	echo real-key-of-the-test >../key
	ip netns exec box /usr/bin/python3 "$top/tests/recipes/model.py" "$world/server.pem" "$(<../key)" &
	API_HOST=model.test SSL_CERT_FILE=$world/ca.pem coding-agent ../key 'Make a result.' >../patch
	has "$(<../patch)" '+made with '
	lacks "$(<../patch)" "$(<../key)"
	[ ! -e result ]
}

# shellcheck disable=SC2094 # the input stays open until the answers are there
test_an_mcp_server_keeps_to_its_folder() {
	mkdir files
	echo hidden-text >files/.env
	{
		jq -c '.jsonrpc = "2.0"' <<-'END'
			{"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {},
				"clientInfo": {"name": "test", "version": "1"}}}
			{"method": "notifications/initialized"}
			{"id": 2, "method": "tools/call", "params": {"name": "read_text_file", "arguments": {"path": "/files/.env"}}}
			{"id": 3, "method": "tools/call",
				"params": {"name": "write_file", "arguments": {"path": "/files/new", "content": "written"}}}
		END
		retry 60 grep -qs '"id":2' answers
		retry 60 grep -qs '"id":3' answers
	} | mcp-server files >answers
	eq "$(<files/new)" written
	has "$(jq 'select(.id == 2)' answers)" EACCES
}

test_a_browser_reaches_only_the_pages_own_host() {
	echo '<script>document.write(6 * 7)</script><img src="http://evil.test/pixel">' >"$world/www/page.html"
	has "$(browser http://good.test/page.html --rootfs "$browser_root")" '42<img'
	lacks "$(seen)" evil.test
}

test_a_wasi_module_runs() {
	type wasmer >/dev/null 2>&1 || skip 'needs wasmer, or micromamba to install it'
	cat >hello.wat <<-'END'
		(module
		  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
		  (memory (export "memory") 1)
		  (data (i32.const 0) "\10\00\00\00\06\00\00\00")
		  (data (i32.const 16) "hello\n")
		  (func (export "_start") (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))
	END
	eq "$(wasi hello.wat)" hello
}

test_picket_runs_inside_a_microvm() {
	echo 'uname -r; exit 7' >script
	eq "$(status microvm "$kernel"/boot/vmlinuz-* script 2>said)" 7
	has "$(<said)" -picket
}

run_tests "$@"
