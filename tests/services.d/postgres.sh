# PostgreSQL, with a password, logical replication, and TLS on offer. Exports POSTGRES_URL, its parts POSTGRES_PORT and
# POSTGRES_PASSWORD, the file POSTGRES_CA that vouches for the server and POSTGRES_OTHER_CA that does not, the folder
# POSTGRES_DATA and the script POSTGRES_START that starts the server again. It puts psql on the PATH.
# shellcheck shell=bash disable=SC2154 # tests/services and free_port assign the variables.

install_conda postgresql 18.6
free_port postgres

export POSTGRES_PORT=$postgres POSTGRES_PASSWORD=test-secret POSTGRES_DATA=$data/db POSTGRES_START=$data/start
export POSTGRES_URL=postgres://wasmill:$POSTGRES_PASSWORD@127.0.0.1:$postgres/postgres POSTGRES_CA=$data/ca.crt
export POSTGRES_OTHER_CA=$data/other-ca.crt
postgres_home=$cache/postgresql-18.6
as_owner=()

make_certificate() {
    "$postgres_home/bin/openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 30 \
        -subj "/CN=$1" -keyout "$data/$1.key" -out "$data/$1.crt" "${@:2}" 2>>"$data/log"
}
make_certificate ca
make_certificate other-ca
make_certificate server -CA "$data/ca.crt" -CAkey "$data/ca.key" \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
echo "$POSTGRES_PASSWORD" >"$data/password"

# PostgreSQL refuses to run as root, no other user can read root's cache, and it cannot be moved.
if ((EUID == 0)); then
    chmod o+x "$scratch"
    chown -R nobody "$data"
    micromamba create --quiet --yes --prefix "$data/home" --clone "$postgres_home" >&2
    postgres_home=$data/home
    as_owner=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
fi

(cd "$data" && "${as_owner[@]}" "$postgres_home/bin/initdb" --pgdata db --username wasmill --pwfile password \
    --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync >>log 2>&1) || fail "initdb failed: $(tail "$data/log")"
{
    echo '#!/usr/bin/env bash'
    printf '%q ' exec "${as_owner[@]}" "$postgres_home/bin/postgres" -D "$POSTGRES_DATA" -h 127.0.0.1 -p "$postgres" -k '' \
        -c fsync=off -c shared_buffers=32MB -c dynamic_shared_memory_type=mmap \
        -c wal_level=logical -c max_replication_slots=40 -c max_wal_senders=40 \
        -c ssl=on -c ssl_cert_file="$data/server.crt" -c ssl_key_file="$data/server.key"
    echo '"$@"'
} >"$POSTGRES_START"
chmod +x "$POSTGRES_START"
start_server "$POSTGRES_START"
wait_for psql --no-psqlrc "$POSTGRES_URL" --command 'SELECT 1'
# A killed server would leave its shared memory behind. This lets it go with the last process that uses it.
ipcrm -m "$(awk 'NR == 7 { print $2 }' "$data/db/postmaster.pid")"
