# Completes snug's commands, flags and models in bash.

# Not compgen -W, which would expand what is in the words.
_snug_words() {
    local word
    for word; do
        if [[ $word == "$current"* ]]; then COMPREPLY+=("$word"); fi
    done
}

_snug_files() {
    compopt -o default 2>/dev/null
}

# Those in the cache, or else files.
_snug_models() {
    local cache=${HF_HUB_CACHE:-${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}/hub}
    local folder name
    for folder in "$cache"/models--*; do
        name=${folder##*/models--}
        if [[ -d $folder ]]; then _snug_words "${name/--//}"; fi
    done
    _snug_files
}

_snug() {
    local command="" current=$2 previous=$3
    COMPREPLY=()
    if ((COMP_CWORD > 1)); then command=${COMP_WORDS[1]}; fi

    # bash splits --flag=value into three words.
    if [[ $previous == = ]]; then previous=${COMP_WORDS[COMP_CWORD - 2]}; fi
    if [[ $current == = ]]; then current=""; fi

    case $command:$previous:$current in
@TABLES@
    esac
}

complete -F _snug snug
