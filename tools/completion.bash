# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# bash completion for ndv.
# shellcheck shell=bash

# _ndv_words [COMMAND [SUBCOMMAND]]: what may follow, besides --help.
_ndv_words() {
    case $* in
    '') echo run status doctor link fault --version ;;
    run)
        echo --fabric --shared --node --netdev --link-layer --devices --ports --capture \
            --expect-traffic --strict --seed --report --suppress --limit --fail --
        ;;
    status) echo --fabric --shared --json --sysfs --watch ;;
    doctor | 'fault delay' | 'fault crash') echo --fabric --shared ;;
    link) echo add del ;;
    'link add') echo --netdev ;;
    fault)
        echo link partition heal crash port-down port-up remove unplug plug qp-error cm-event drop \
            delay --fabric --shared
        ;;
    'fault link') echo --fabric --shared --seed --one-way --latency --jitter --bandwidth --loss ;;
    'fault partition' | 'fault heal') echo --fabric --shared --one-way ;;
    'fault port-down' | 'fault port-up') echo --fabric --shared --node --device --port ;;
    'fault remove' | 'fault unplug' | 'fault plug') echo --fabric --shared --node --device ;;
    'fault qp-error' | 'fault cm-event') echo --fabric --shared --node --seed --qp ;;
    'fault drop') echo --fabric --shared --seed ;;
    esac
}

# _ndv_names_in FOLDER PREFIX: compgen -W would expand what a name holds.
_ndv_names_in() {
    local path
    for path in "$1/$2"*; do
        [[ ! -d $path ]] || printf '%s\n' "${path##*/}"
    done
}

# _ndv_candidates CURRENT PREVIOUS [COMMAND [SUBCOMMAND]]
_ndv_candidates() {
    case $2 in
    --fabric) compgen -d -- "$1" ;;
    --capture | --report | --suppress) compgen -f -- "$1" ;;
    --netdev) _ndv_names_in /sys/class/net "$1" ;;
    del) _ndv_names_in /sys/class/infiniband "$1" && compgen -W --help -- "$1" ;;
    --link-layer) compgen -W 'ethernet ib' -- "$1" ;;
    --device | --devices | --port | --ports | --qp | --seed | --limit | --fail) ;;
    --node | --latency | --jitter | --bandwidth | --loss) ;;
    *) compgen -W "$(_ndv_words "${@:3}") --help" -- "$1" ;;
    esac
}

_ndv() {
    local index word command=()
    for ((index = 1; index < COMP_CWORD; ++index)); do
        word=${COMP_WORDS[index]}
        if [[ $word == -- ]]; then
            if declare -F _command_offset >/dev/null; then _command_offset $((index + 1)); fi
            return
        elif [[ $word != -* && " $(_ndv_words "${command[@]}") " == *" $word "* ]]; then
            command+=("$word")
        fi
    done
    if [[ $3 == @(--fabric|--capture|--report|--suppress) ]]; then compopt -o filenames; fi
    mapfile -t COMPREPLY < <(_ndv_candidates "$2" "$3" "${command[@]}")
}

complete -F _ndv ndv
