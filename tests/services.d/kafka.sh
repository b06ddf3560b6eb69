# Kafka: one node that makes topics on first use, with one partition, and supports transactions.
# Exports KAFKA_BROKERS, and KAFKA_SECURE_BROKERS, which wants TLS by the certificate KAFKA_CA and SASL PLAIN
# as KAFKA_USER with KAFKA_PASSWORD. Once the process KAFKA_PID is dead, the program KAFKA_START brings it
# back with its data. KAFKA_CLASSPATH has the Java client.
# shellcheck shell=bash disable=SC2154 # tests/services and its functions assign the variables.

install_maven org.apache.kafka:kafka_2.13:4.1.1 org.slf4j:slf4j-simple:1.7.36
free_port plain secure controller

export KAFKA_BROKERS=127.0.0.1:$plain KAFKA_SECURE_BROKERS=127.0.0.1:$secure KAFKA_CA=$data/ca.pem
export KAFKA_USER=tester KAFKA_PASSWORD=test-secret KAFKA_START=$data/start KAFKA_CLASSPATH=$classpath

cat >"$data/server.properties" <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://$KAFKA_BROKERS,SASL_SSL://$KAFKA_SECURE_BROKERS,CONTROLLER://127.0.0.1:$controller
advertised.listeners=PLAINTEXT://$KAFKA_BROKERS,SASL_SSL://$KAFKA_SECURE_BROKERS
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PKCS12
ssl.keystore.location=$data/keys.p12
ssl.keystore.password=$KAFKA_PASSWORD
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
user_$KAFKA_USER="$KAFKA_PASSWORD";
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
    -Djava.net.preferIPv4Stack=true -cp "$classpath")
printf '#!/usr/bin/env bash\nexec%s\n' "$(printf ' %q' "${kafka_java[@]}" kafka.Kafka "$data/server.properties")" \
    >"$KAFKA_START"
chmod +x "$KAFKA_START"

kafka_keys=(-alias broker -keystore "$data/keys.p12" -storepass "$KAFKA_PASSWORD" -J-XX:TieredStopAtLevel=1)
{
    keytool -genkeypair "${kafka_keys[@]}" -keyalg EC -dname CN=127.0.0.1 -ext san=ip:127.0.0.1 &&
        keytool -exportcert "${kafka_keys[@]}" -rfc -file "$KAFKA_CA" &&
        "${kafka_java[@]}" kafka.tools.StorageTool format --cluster-id "wasmill-$plain" \
            --config "$data/server.properties"
} </dev/null >>"$data/log" 2>&1 || fail "cannot prepare Kafka: $(tail -n 30 "$data/log")"

start_server "$KAFKA_START"
export KAFKA_PID=${servers[-1]}
wait_for grep -q "Kafka Server started" "$data/log"
