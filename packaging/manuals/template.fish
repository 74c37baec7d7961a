# Completes snug's commands, flags and models in fish.

function __snug_command_is
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]
end

# Those in the cache.
function __snug_models
    for cache in $HF_HUB_CACHE $HF_HOME/hub $XDG_CACHE_HOME/huggingface/hub ~/.cache/huggingface/hub
        for folder in $cache/models--*
            string replace -r '.*/models--(.*?)--' '$1/' $folder
        end
        break
    end
end

complete -c snug -l help -d "show the commands, or a command's flags"
complete -c snug -n __fish_use_subcommand -l version -d "show the version"
@TABLES@
