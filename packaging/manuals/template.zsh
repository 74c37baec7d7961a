#compdef snug

# Those in the cache, and files.
_snug_models() {
    local cache=${HF_HUB_CACHE:-${HF_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/huggingface}/hub}
    local names=($cache/models--*(N/:t))
    compadd -- ${${names#models--}/--//}
    _files
}

local command=""
if ((CURRENT > 2)); then
    command=$words[2]
    shift words
    ((CURRENT--))
fi

case $command in
@TABLES@
esac
