# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion for the pinbuf command. Names come from its --help, so they cannot go stale.

_pinbuf() {
	local program=${COMP_WORDS[0]/#\~/$HOME} command=${COMP_WORDS[1]}
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local name
	local -a source=(-f)

	if ((COMP_CWORD == 1)); then
		source=(-W "--help --version $("$program" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')")
	elif [[ $command == run && ($previous == -- || $previous == run) && $word != -* ]]; then
		source=(-c)
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		source=(-f)
	elif [[ $word == -* ]]; then
		source=(-W "--help $("$program" "$command" --help 2>/dev/null |
			sed -n 's/^ \+\(--[a-z-]\+\).*/\1/p')")
	elif [[ $previous == --mode ]]; then
		source=(-W "read direct auto map lazy")
	elif [[ $previous == --dir ]]; then
		source=(-d)
	elif [[ $previous == "$command" && $command =~ ^(put|get|drop)$ ]]; then
		# Anyone may have chosen these, and "compgen -W" would expand them.
		COMPREPLY=()
		while IFS= read -r name; do
			[[ $name != "$word"* ]] || COMPREPLY+=("$name")
		done < <("$program" kept --names 2>/dev/null)
		return
	fi
	mapfile -t COMPREPLY < <(compgen "${source[@]}" -- "$word")
}

complete -o filenames -F _pinbuf pinbuf
