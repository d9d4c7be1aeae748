#!/bin/bash
# picket diff and picket apply, on both overlays.
# shellcheck disable=SC2016
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"
need jq python3 git patch
isolate "$@"
# Keeps the key that seals snapshots off the host.
mkdir -p /run/lib/dpkg
mount --bind /var/lib/dpkg /run/lib/dpkg
mount --rbind /run/lib /var/lib

as=()
pk() { timeout 100 "${as[@]}" picket --root "$PWD/state" "$@"; }
delete_all() { for id in $(pk list -q); do pk delete --force "$id" || true; done; }
call() { pk exec box bash -ec "$1"; }
apply() { status pk apply "$@" box /work work 2>words; }

start() {
	trap delete_all EXIT
	"${as[@]}" oci-run --root "$PWD/state" --name box --detach --overlay "$overlay" \
		--mount "$PWD/work:/work:overlay" --workdir /work >/dev/null
}

# on_both FUNCTION: runs it for each overlay, in a folder of its own.
on_both() {
	for overlay in disk memory; do
		echo "on the $overlay overlay:"
		mkdir -p "$overlay/work"
		(cd "$overlay" && "$1")
	done
}

readonly contents='find . -type f -print0 | sort -z | xargs -0 sha256sum'
readonly tracked='find . -type l -printf "%p %l\n" -o -type f -perm -100 -print | sort; '$contents
readonly whole='find . -mindepth 1 \( -type d -printf "%p d %m\n" \) -o -printf "%p %y %m %n %l\n" |
	sort; '$contents
# is_like_guest FOLDER DESCRIPTION
is_like_guest() { diff <(call "$2") <(cd "$1" && bash -c "$2"); }

make_project() {
	mkdir -p work/{gone/deep,moved,to-file,again}
	seq 100 | tee work/{text,script,deleted,to-link,to-folder,emptied,'with space'} \
		work/{gone/deep,moved,to-file,again}/file work/again/dropped >/dev/null
	ln -s text work/link
	ln -s text work/from-link
	: >work/empty
}

edit_text() {
	call 'sed -i s/50/fifty/ text "with space"; chmod +x script; rm -r deleted gone empty; mv moved there
		ln -sf script link; ln -sf /etc/passwd to-link; rm from-link; echo file >from-link; : >emptied
		rm -r again; mkdir -p again new/deep; seq 99 >again/file; printf unended >new/deep/file
		: >new/empty; echo odd | tee "$(printf "a\"b\\\\\n\t\303\251\377")" >/dev/null
		printf "dos\r\n" >dos; echo outside >/outside'
}

swap_types() { call 'rm -r to-file to-folder; echo file >to-file; mkdir to-folder; echo in >to-folder/in'; }

patch_applies() {
	make_project
	printf 'a\0b' | tee work/{binary,binary-gone} >/dev/null
	cp -a work by-git
	cp -a work by-patch
	start
	edit_text
	pk diff --patch --path /work box | patch -s -p1 -d by-patch
	is_like_guest by-patch "$tracked"
	swap_types
	call 'printf "\0c" >>binary; rm binary-gone; head -c 70000 /dev/urandom >random; truncate -s 1M holes'
	pk diff --patch --path /work/ box >work.patch
	(cd by-git && git apply --whitespace=nowarn ../work.patch)
	is_like_guest by-git "$tracked"
	has "$(pk diff --patch box)" 'diff --git a/work/text b/work/text'
	eq "$(pk diff --patch --path /work/text box | grep '^[-+]' | xargs)" '--- a/text +++ b/text -50 +fifty'
}
test_a_patch_applies_with_git_and_with_patch() { on_both patch_applies; }

patch_omits() {
	mkdir work/.git
	echo old | tee work/{both,private} >/dev/null
	start
	call 'mkdir .git/hooks hollow; echo x >.git/hooks/pre-commit; mkfifo fifo; truncate -s 200M huge
		echo guest >both; chmod 600 private; echo kept >kept'
	echo 'the host' >work/both
	eq "$(status eval 'pk diff --patch --path /work box >work.patch' 2>words)" 1
	for name in .git hollow fifo huge both private; do has "$(<words)" "/work/$name: left out"; done
	eq "$(grep ^diff work.patch)" 'diff --git a/kept b/kept'
}
test_a_patch_names_what_it_cannot_hold() { on_both patch_omits; }

test_a_terminal_is_shown_only_text() {
	local overlay=disk
	mkdir work
	start
	call 'printf "\t\033[2J\302\233\r\n" >"$(printf "x\033]0;\302\233")"'
	for flag in --patch --json --path=/work; do
		python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' picket --root state diff $flag box
	done >shown
	lacks "$(<shown)" $'\033'
	lacks "$(<shown)" $'\302\233'
	has "$(<shown)" $'+\t\\x1b[2J\\u{9b}\\x0d'
	has "$(python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' picket --root state diff --tar - box)" terminal
}

json_and_tar() {
	mkdir work/sub
	echo old | tee work/{old,sub/old} >/dev/null
	start
	eq "$(pk diff --json box | jq -c .)" '[]'
	call 'rm old; echo shared >first; ln first sub/second; ln first sub/third; ln first zero
		ln -s old link; touch "$(printf "\377\"\363\240\200\201")"; chmod 640 first; touch /workshop'
	pk diff --json --path /work box >list.json
	eq "$(jq -r '.[] | select(.path | test("k/(old|link|first)")) | [.change, .type, .mode, .size, .target] | join(",")' \
		list.json | sort | xargs)" 'added,file,0640,7, added,symlink,0777,,old deleted,,,,'
	python3 -c 'import json, os
assert b"/work/\377\"\363\240\200\201" in [os.fsencode(c["path"]) for c in json.load(open("list.json"))]'
	lacks "$(<list.json)" workshop
	pk diff --tar all.tar box
	has "$(tar tf all.tar)" work/.wh.old
	pk diff --tar - --path /work/sub box | tar x -C "$(mkdir out && echo out)"
	eq "$(cd out/work && stat -c '%n %h' sub/* | xargs; cat sub/third)" $'sub/second 2 sub/third 2\nshared'
	call 'rm -r sub; touch .wh.x'
	eq "$(pk diff --path /work/sub/old box)" 'D /work/sub/old'
	eq "$(status pk diff --tar all.tar box 2>words)" 1
	has "$(<words)" /work/.wh.x
	has "$(tar tf all.tar)" work/.wh.sub
	eq "$(status pk diff --tar /dev/full box 2>words)" 1
	has "$(<words)" 'No space'
}
test_json_and_tar_hold_the_changes_below_a_path() { on_both json_and_tar; }

applies() {
	make_project
	cp -r work copy
	start
	edit_text
	swap_types
	call 'ln text new/twin; mkfifo fifo; mkdir -m 500 hollow; chmod 700 again; truncate -s 50M holes; echo end >>holes'
	(cd work && bash -c "$whole") >before
	pk apply --dry-run box /work work >planned
	has "$(<planned)" 'D /work/gone/deep/file'
	(cd work && bash -c "$whole") | diff before -
	pk checkpoint --leave-running --image-path saved box
	pk apply --from saved /work copy >/dev/null
	is_like_guest copy "$whole"
	pk apply box /work work | diff planned -
	diff <(cd copy && bash -c "$whole") <(cd work && bash -c "$whole")
	(($(stat -c %b work/holes) < 1000)) || fail 'the holes were filled'
	eq "$(pk apply box /work work)" ''
	call 'echo more >>new/deep/file; echo more >>dos'
	has "$(pk diff --patch --path /work/dos box)" +more
	eq "$(pk apply box /work work | sort | xargs)" 'C /work/dos C /work/new/deep/file'
	call 'rm -r new/deep dos'
	eq "$(pk apply box /work work | sort | xargs)" 'D /work/dos D /work/new/deep D /work/new/deep/file'
	is_like_guest work "$whole"
}
test_apply_makes_the_folder_like_the_guests() { on_both applies; }

conflicts() {
	mkdir -p work/{folder,again}
	echo old | tee work/{edited,forged,deleted,dropped,agreed,calm,host-only} work/{folder,again}/file >/dev/null
	start
	call 'rm -r deleted folder again; mkdir again; echo new | tee edited forged dropped agreed calm added again/file >/dev/null'
	pk checkpoint --leave-running --image-path saved box
	sleep 0.05
	touch -r work/forged stamp
	echo own | tee work/{edited,forged,deleted,added,host-only,folder/late,again/file} >/dev/null
	touch -r stamp work/forged
	echo new >work/agreed
	rm work/dropped
	(cd work && bash -c "$whole") >before
	for source in box --from=saved; do
		eq "$(status pk apply $source /work work 2>words)" 1
		eq "$(sed -n 's,.*/work/\(.*\): conflict.*,\1,p' words | sort | xargs)" \
			'added again/file deleted dropped edited folder/late forged'
	done
	(cd work && bash -c "$whole") | diff before -
	eq "$(apply --force)" 0
	eq "$(cd work && cat edited dropped calm host-only | xargs)" 'new new new own'
	[ ! -e work/folder ]
}
test_apply_lists_conflicts_and_changes_nothing() { on_both conflicts; }

stays_inside() {
	mkdir -p outside work/{swapped,to-link}
	echo precious | tee outside/{file,linked} work/to-link/file >/dev/null
	ln outside/linked work/linked
	ln -s ../outside work/link
	ln -s ../outside/file work/file-link
	start
	call 'rm -r link file-link to-link; mkdir link; ln -s ../outside to-link; chmod 777 linked
		echo guest | tee link/file file-link swapped/file linked >/dev/null
		cp /bin/true program; chmod 6755 program; mkdir -m 3777 shared'
	rm -r work/swapped
	ln -s ../outside work/swapped
	(cd outside && bash -c "${whole/\%n/}") >before
	pk apply --force box /work work >/dev/null 2>words
	(cd outside && bash -c "${whole/\%n/}") | diff before -
	eq "$(cd work && cat link/file file-link linked | xargs)" 'guest guest guest'
	eq "$(stat -c %a work/{program,shared} | xargs)" '755 777'
	has "$(<words)" '/work/program: it gets no set-user-ID'
}
test_apply_writes_nothing_outside_and_no_set_user_id_bit() { on_both stays_inside; }

spares_git() {
	git init -q --template= work
	git init -q --template= work/nested
	git init -q --template= work/moved
	git init -q --template= --separate-git-dir work/apart work/tree
	mkdir work/{.git/hooks,scripts}
	ln -s ../../scripts work/nested/.git/hooks
	start
	call 'plant() { for f; do mkdir -p "$(dirname "$f")"; echo planted >>"$f"; done; }
		plant .git/hooks/pre-commit .git/config .git/{HOOKS/x,Config,commondir,config.worktree} \
			.git/modules/a/b/{config,hooks/x} nested/.git/config {.GIT,.git.,git~1}/config \
			"$(printf ".g\342\200\214it")/config" scripts/pre-push apart/{config,hooks/x} tree/.git \
			file/.git bare/{HEAD,config} shared
		mkdir bare/{objects,refs} link; ln -s ../bare link/.git; ln -s ../bare .git/worktrees
		ln shared .git/hooks/post-merge; ln .git/config copy; mv moved/.git moved/aside
		echo fine | tee .git/refs/heads/config config .gitignore >/dev/null'
	eq "$(apply)" 1
	has "$(<words)" '/work/.git/hooks: left out'
	eq "$(cd work && grep -rl planted . | sort | xargs)" './copy ./shared'
	eq "$(stat -c %h work/{copy,shared} | xargs)" '1 1'
	eq "$(cd work && cat .git/refs/heads/config config .gitignore | xargs)" 'fine fine fine'
	eq "$(find work -type l)" work/nested/.git/hooks
	[ -f work/moved/.git/config ]
	eq "$(status pk apply box /work/.git/hooks work/.git/hooks)" 1
	eq "$(apply --force)" 0
	eq "$(cat work/.git/hooks/pre-commit)" planted
}
test_apply_leaves_out_what_git_would_run() { on_both spares_git; }

test_a_stopped_sandbox_is_applied_without_root_and_root_keeps_the_owners() {
	local overlay=disk
	mkdir -p work/locked copy bin
	echo old | tee work/{file,locked/file} >/dev/null
	chmod 555 work/locked
	cp "$build"/{picket,oci-run,picket-{creator,sentry,layer,diff}} bin
	chown -R nobody: .
	PATH=$PWD/bin:$PATH
	as=(setpriv --reuid nobody --regid nogroup --clear-groups env "XDG_RUNTIME_DIR=$PWD")
	start
	call 'echo new >file; chmod u+w locked; rm locked/file; mkdir locked/in; echo new >locked/in/file; chmod 555 locked locked/in'
	pk kill box KILL
	retry 20 eval '[ "$(pk state box | jq -r .status)" = stopped ]'
	has "$(pk diff --patch box)" +new
	eq "$(apply)" 0
	eq "$(cd work && find locked -printf '%p %m\n' | xargs)" 'locked 555 locked/in 555 locked/in/file 644'
	picket --root state apply --force box /work copy
	eq "$(find copy ! -user nobody; cat copy/file)" new
}

test_bad_arguments_are_refused() {
	local overlay=disk
	mkdir -p work/sub
	start
	call 'rmdir sub'
	has "$(pk diff 2>&1)" 'an ID or --from'
	has "$(pk diff --from saved box 2>&1)" 'an ID or --from'
	has "$(pk diff --patch --json box 2>&1)" 'only one'
	has "$(pk diff --path work box 2>&1)" 'not an absolute path'
	has "$(pk apply /work work 2>&1)" 'an ID or --from'
	has "$(pk apply box /work absent 2>&1)" 'absent: No such file'
	has "$(pk apply box /work/sub work 2>&1)" 'not a folder in the sandbox'
	has "$(pk apply box /wrok work 2>&1)" 'no overlay has a change there'
	echo earlier >kept.tar
	eq "$(status pk diff --tar kept.tar nothing)" 1
	eq "$(cat kept.tar*)" earlier
}

run_tests "$@"
