function __backtrail_offers
    set -l words (commandline -opc)
    set -l begun (commandline -ct)
    backtrail complete -- $words[2..] "$begun" 2>/dev/null | string match -r '.+'
    or __fish_complete_path "$begun"
end

complete -c backtrail -f -a '(__backtrail_offers)'
