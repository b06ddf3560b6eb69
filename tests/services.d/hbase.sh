# HBase in one JVM, with its REST gateway and a table `profiles` that has the column family `f`. Exports HBASE_URL.
# shellcheck shell=bash disable=SC2154 # tests/services and its functions assign the variables.

install_maven org.apache.hbase:hbase-{server,rest}:2.6.1
free_port zookeeper master region gateway

export HBASE_URL=http://127.0.0.1:$gateway

# An old servlet API among Hadoop's dependencies would hide the gateway's.
hbase_jars=$(find "${classpath%/\*}" -name '*.jar' ! -name '*servlet-api-2.5.jar' | sort | paste -sd :)
hbase_opens=()
for package in java.{nio,lang,lang.reflect} sun.nio.ch jdk.internal.misc; do
    hbase_opens+=("--add-opens=java.base/$package=ALL-UNNAMED")
done

start_server java -Xmx700m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData "${hbase_opens[@]}" \
    -Djava.net.preferIPv4Stack=true -Djava.io.tmpdir="$data" --class-path "$hbase_jars" \
    "$(realpath "$definitions")/HBaseNode.java" "$zookeeper" "$master" "$region" "$gateway"
wait_for test -e "$data/ready"
