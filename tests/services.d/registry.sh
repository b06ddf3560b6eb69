# An OCI registry, which is Debian's docker-registry, with a password. Exports REGISTRY, its host and port, and
# DOCKER_CONFIG, a folder with the credentials.
# shellcheck shell=bash disable=SC2154 # tests/services and free_port assign the variables.

install_debian docker-registry
free_port registry

export REGISTRY=127.0.0.1:$registry DOCKER_CONFIG=$data/docker

# The hash is bcrypt's, of `test-secret`.
# shellcheck disable=SC2016
echo 'test:$2b$04$abcdefghijklmnopqrstuuJWEtnDvZqoBF8SQxzfeB.9m.INtpuwK' >"$data/passwords"
mkdir "$DOCKER_CONFIG"
printf '{"auths":{"%s":{"auth":"%s"}}}' "$REGISTRY" "$(printf test:test-secret | base64)" >"$DOCKER_CONFIG/config.json"
cat >"$data/config.yml" <<END
version: 0.1
http: { addr: "$REGISTRY" }
storage: { filesystem: { rootdirectory: "$data/blobs" } }
auth: { htpasswd: { realm: test, path: "$data/passwords" } }
END

start_server docker-registry serve config.yml
wait_for curl --silent --fail --user test:test-secret "http://$REGISTRY/v2/"
