# shellcheck shell=bash
# Completion for picket and oci-run. The words come from --help, so they are never out of date.

# _picket_value HELP OPTION: prints the name of the option's value, if it takes one.
_picket_value() {
	sed -nE "s/^  (-., |    )$2 ([^ ]+).*/\2/p" <<<"$1"
}

# The ids of the stored images, and their names up to the colon at which the shell splits a word.
_picket_images() {
	picket "$@" image list 2>/dev/null | awk 'NR > 1 { print $1 } $5 ~ /^[^:]*\/[^:]*:/ { sub(/:.*/, "", $5); print $5 }'
}

_picket() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local help verb='' words='' root=() i
	help=$("$1" --help 2>/dev/null)

	for ((i = 1; i < COMP_CWORD; i++)); do
		[ "${COMP_WORDS[i]}" != -- ] || return 0
		[ "${COMP_WORDS[i]}" != --root ] || root=(--root "${COMP_WORDS[i + 1]}")
		if [ -z "$verb" ] && [[ $1 == *picket && ${COMP_WORDS[i]} =~ ^[a-z]+$ &&
			$help == *$'\n'"  ${COMP_WORDS[i]}  "* ]]; then
			verb=${COMP_WORDS[i]}
			help=$("$1" "$verb" --help 2>/dev/null)
		fi
	done

	[[ ! $previous =~ ^--[a-z-]+$ ]] || words=$(_picket_value "$help" "$previous")
	if [ "$words" = REF ]; then
		words=$(_picket_images "${root[@]}")
	elif [ -n "$words" ]; then
		[[ $words =~ ^[a-z]+(\|[a-z]+)+$ ]] || return 0
		words=${words//|/ }
	elif [[ $word == -* ]]; then
		words=$(sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p' <<<"$help")
	elif [[ $1 == *picket && -z $verb ]]; then
		words=$(sed -nE '/^Verbs/,/^$/ s/^  ([a-z]+) .*/\1/p' <<<"$help")
	elif [ "$verb" = audit ] && [ "$previous" = audit ]; then
		words='keygen verify show report'
	elif [ "$verb" = image ] && [ "$previous" = image ]; then
		words='pull list remove'
	elif [ "$verb" = image ]; then
		words=$(_picket_images "${root[@]}")
	elif [ "$verb" = policy ] && [ "$previous" = policy ]; then
		words='check learn'
	elif [[ ${help%%$'\n'*} == *' ID'* ]]; then
		words=$("$1" "${root[@]}" list --quiet 2>/dev/null)
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _picket picket oci-run
