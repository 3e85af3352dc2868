# shellcheck shell=bash
# Members of a test network find each other's public keys in the volume /keys. Their environment describes them:
#
#   NAME        This member. Its peers dial it as peer-NAME.
#   PEERS       Its peers. It waits for their keys.
#   NEWCOMERS   Further peers, which count once their keys exist.

publish_key() {
    echo "$2" >"/keys/.$1"
    mv "/keys/.$1" "/keys/$1"
}

key_of() {
    [[ -e /keys/$1 ]] || echo "Waiting for the key of $1" >&2
    until [[ -e /keys/$1 ]]; do sleep 0.2; done
    cat "/keys/$1"
}

# peer_table NAME ADDRESS KEY [LINE...]
peer_table() {
    printf '\n[[peer]]\nname = "%s"\naddress = "%s"\nkey = "%s"\n' "${@:1:3}"
    printf '%s\n' "${@:4}"
}

# peer_tables PORT [LINE...]
peer_tables() {
    local peer peers=${PEERS:-}
    for peer in ${NEWCOMERS:-}; do
        [[ ! -e /keys/$peer ]] || peers+=" $peer"
    done
    for peer in $peers; do
        peer_table "$peer" "peer-$peer:$1" "$(key_of "$peer")" "${@:2}"
    done
}

# Postage that `instep generate` pays in a moment, from keys that it does not ripen.
test_policy() {
    printf 'min_pow = 6\nmin_ripe = "-"\n'
}
