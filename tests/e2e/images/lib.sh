# shellcheck shell=bash
# What the tests of images share. Source it after tests/e2e/lib.sh.
# shellcheck disable=SC2154,SC2016

# make_image FORM PATH [KEY=VALUE...]: see make.py.
make_image() { python3 -IS "$top/tests/e2e/images/make.py" "$@"; }

# Prints the script of a layer with a shell.
shell_layer() {
	local tool
	[ -d base ] || { mkdir -p base/bin && cp "$(type -P busybox)" base/bin/; }
	printf '%s\n' 'layer plain' 'tree base' 'dir tmp mode=1777' 'dir etc'
	for tool in sh cat chmod echo env find id ls md5sum mv pwd rm sleep sort stat touch xargs; do
		echo "link bin/$tool to=bin/busybox mode=755"
	done
	printf '%s\n' 'file etc/passwd text=root:x:0:0::/root:/bin/sh\\napp:x:1000:1001::/home/app:/bin/sh\\n'
	printf '%s\n' 'file etc/group text=root:x:0:\\napp:x:1001:\\nstaff:x:50:other,app\\n'
}

# Prints the script of an image with every kind of file and of deletion. $1 packs its last layer.
rich_script() {
	shell_layer
	cat <<-END
		layer gzip
		dir t
		dir t/opaque own=7:8 mode=750
		file t/opaque/old
		dir t/opaque/kept
		file t/opaque/kept/old
		dir t/gone
		file t/gone/file own=1:1
		file t/deleted
		file t/to-folder
		dir t/to-file
		file t/to-file/inner
		file t/changed text=old own=5:5
		dir t/merged
		file t/merged/lower
		file t/secret mode=0 own=0:42 text=hidden
		dir t/closed mode=0
		file t/closed/inner text=inner
		file t/setuid mode=4755 own=1000:1001 text=one
		link t/second to=t/setuid mode=4755 own=1000:1001
		symlink t/link to=/nowhere own=1000:1001
		char t/null dev=1:3 mode=666
		block t/disk dev=8:1 mode=660 own=0:6
		fifo t/fifo own=3:3
		file t/$(printf 'e\xcc\x81')-$(printf 'n%.0s' {1..251}) own=9:9
		layer ${1:-gzip}
		dir t
		dir t/opaque own=7:9 mode=755
		dir t/opaque/kept
		file t/opaque/kept/new
		file t/opaque/.wh..wh..opq
		file t/opaque/new
		file t/.wh.gone
		file t/.wh.deleted
		file t/.wh.never-there
		dir t/to-folder
		file t/to-file text=now
		file t/changed text=new
		dir t/merged mode=2775 own=0:50
		file t/merged/upper
	END
}
