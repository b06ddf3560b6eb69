# One member of Hazelcast, with its REST API for data. Exports HAZELCAST_URL.
# shellcheck shell=bash disable=SC2154 # tests/services and its functions assign the variables.

install_maven com.hazelcast:hazelcast:5.7.0
free_port member

export HAZELCAST_URL=http://127.0.0.1:$member

# By default it would listen on every address, look for other members, and report its use to its makers.
cat >"$data/hazelcast.yaml" <<END
hazelcast:
  properties:
    hazelcast.phone.home.enabled: false
    hazelcast.socket.bind.any: false
  network:
    port: { port: $member, auto-increment: false }
    interfaces: { enabled: true, interfaces: [127.0.0.1] }
    join:
      auto-detection: { enabled: false }
      multicast: { enabled: false }
    rest-api:
      enabled: true
      endpoint-groups:
        DATA: { enabled: true }
END

start_server java -Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.net.preferIPv4Stack=true \
    -Dhazelcast.config="$data/hazelcast.yaml" -classpath "$classpath" com.hazelcast.core.server.HazelcastMemberStarter
wait_for curl --silent --fail "$HAZELCAST_URL/hazelcast/health/ready"
