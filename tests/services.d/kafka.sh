# Kafka: one node that makes topics on first use, with one partition, and supports transactions.
# Exports KAFKA_BROKERS. Once the process KAFKA_PID is dead, the program KAFKA_START brings it back with its data.
# KAFKA_CLASSPATH has the Java client. Two more addresses speak TLS, with the certificate KAFKA_CA:
# - KAFKA_SECURE_BROKERS wants SASL. PLAIN and SCRAM take KAFKA_USER with KAFKA_PASSWORD. OAUTHBEARER takes a token
#   for the audience `kafka`, which the program KAFKA_SIGN makes of the claims that are its argument.
# - KAFKA_MUTUAL_BROKERS wants the certificate client.pem in the folder KAFKA_KEYS, and not stranger.pem. Each has its
#   key in NAME.key, and both in NAME.p12 under KAFKA_PASSWORD.
# shellcheck shell=bash disable=SC2154 # tests/services and its functions assign the variables.

install_maven org.apache.kafka:kafka_2.13:4.1.1 org.slf4j:slf4j-simple:1.7.36
free_port plain secure mutual controller

export KAFKA_BROKERS=127.0.0.1:$plain KAFKA_SECURE_BROKERS=127.0.0.1:$secure KAFKA_MUTUAL_BROKERS=127.0.0.1:$mutual
export KAFKA_KEYS=$data KAFKA_CA=$data/broker.pem KAFKA_SIGN=$data/sign
export KAFKA_USER=tester KAFKA_PASSWORD=test-secret KAFKA_START=$data/start KAFKA_CLASSPATH=$classpath

kafka_listeners=PLAINTEXT://$KAFKA_BROKERS,SASL_SSL://$KAFKA_SECURE_BROKERS,SSL://$KAFKA_MUTUAL_BROKERS
kafka_security=org.apache.kafka.common.security
cat >"$data/server.properties" <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=$kafka_listeners,CONTROLLER://127.0.0.1:$controller
advertised.listeners=$kafka_listeners
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PKCS12
ssl.keystore.location=$data/broker.p12
ssl.keystore.password=$KAFKA_PASSWORD
listener.name.ssl.ssl.client.auth=required
listener.name.ssl.ssl.truststore.type=PEM
listener.name.ssl.ssl.truststore.location=$data/client.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=$kafka_security.plain.PlainLoginModule required \
user_$KAFKA_USER="$KAFKA_PASSWORD";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=$kafka_security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=$kafka_security.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=$kafka_security.oauthbearer.OAuthBearerLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class=\
$kafka_security.oauthbearer.OAuthBearerValidatorCallbackHandler
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000
sasl.oauthbearer.jwks.endpoint.url=file:$data/jwks.json
# The default one of this version checks neither the signature nor the audience.
sasl.oauthbearer.jwt.validator.class=$kafka_security.oauthbearer.BrokerJwtValidator
sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.clock.skew.seconds=0
log.dirs=$data/topics
log.retention.ms=-1
log.cleaner.dedupe.buffer.size=8388608
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
END

kafka_java=(java -Xmx1g -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir="$data"
    -Djava.net.preferIPv4Stack=true "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file:$data/jwks.json" -cp "$classpath")
printf '#!/usr/bin/env bash\nexec%s\n' "$(printf ' %q' "${kafka_java[@]}" kafka.Kafka "$data/server.properties")" \
    >"$KAFKA_START"

cat >"$KAFKA_SIGN" <<'END'
#!/usr/bin/env bash
set -euo pipefail
encode() { basenc --base64url --wrap=0 | tr -d =; }
signed=$(printf %s '{"alg":"RS256","kid":"test"}' | encode).$(printf %s "$1" | encode)
printf %s.%s "$signed" "$(printf %s "$signed" | openssl dgst -sha256 -sign "${0%/*}/issuer.key" | encode)"
END
chmod +x "$KAFKA_START" "$KAFKA_SIGN"

# kafka_certificate NAME: makes NAME.key, the self-signed NAME.pem, and NAME.p12 with both.
kafka_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$1" \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$data/$1.key" -out "$data/$1.pem" &&
        openssl pkcs12 -export -inkey "$data/$1.key" -in "$data/$1.pem" -passout "pass:$KAFKA_PASSWORD" \
            -out "$data/$1.p12"
}

# Makes the key that signs tokens, and gives the broker its public half.
kafka_issuer() {
    local modulus
    openssl genrsa -out "$data/issuer.key" 2048 &&
        modulus=$(openssl rsa -in "$data/issuer.key" -noout -modulus | cut -d = -f 2 | basenc --base16 --decode |
            basenc --base64url --wrap=0 | tr -d =) &&
        echo '{"keys": [{"kty": "RSA", "kid": "test", "e": "AQAB", "n": "'"$modulus"'"}]}' >"$data/jwks.json"
}

kafka_account="[name=$KAFKA_USER,password=$KAFKA_PASSWORD]"
{
    kafka_certificate broker && kafka_certificate client && kafka_certificate stranger && kafka_issuer &&
        "${kafka_java[@]}" kafka.tools.StorageTool format --cluster-id "wasmill-$plain" \
            --config "$data/server.properties" \
            --add-scram "SCRAM-SHA-256=$kafka_account" --add-scram "SCRAM-SHA-512=$kafka_account"
} </dev/null >>"$data/log" 2>&1 || fail "cannot prepare Kafka: $(tail -n 30 "$data/log")"

start_server "$KAFKA_START"
export KAFKA_PID=${servers[-1]}
wait_for grep -q "Kafka Server started" "$data/log"
