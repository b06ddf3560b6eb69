# Redis, with a password. Exports REDIS_URL, and puts redis-cli on the PATH.
# shellcheck shell=bash disable=SC2154 # tests/services and free_port assign the variables.

install_conda redis-server 8.8.0
free_port redis

export REDIS_URL=redis://default:test-secret@127.0.0.1:$redis

start_server redis-server --bind 127.0.0.1 --port "$redis" --requirepass test-secret --save ''
wait_for redis-cli -e --no-auth-warning -u "$REDIS_URL" ping
