# One node of Apache Ignite. Exports IGNITE_URL, at which its connector speaks Redis's protocol.
# shellcheck shell=bash disable=SC2154 # tests/services and free_port assign the variables.

install_maven org.apache.ignite:ignite-core:2.18.0
free_port connector discovery communication

export IGNITE_URL=redis://127.0.0.1:$connector

ignite_opens=()
for package in java.{io,lang,lang.invoke,math,nio,time,util,util.concurrent,util.concurrent.atomic} \
    java.util.concurrent.locks jdk.internal.{access,misc} sun.nio.ch sun.util.calendar; do
    ignite_opens+=("--add-opens=java.base/$package=ALL-UNNAMED")
done

# The connector reads keys and values in the JVM's default encoding.
start_server java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData "${ignite_opens[@]}" \
    -Dfile.encoding=UTF-8 -Djava.net.preferIPv4Stack=true -DIGNITE_UPDATE_NOTIFIER=false -DIGNITE_HOME="$data" \
    --class-path "$classpath" "$(realpath "$definitions")/IgniteNode.java" "$connector" "$discovery" "$communication"
wait_for test -e "$data/ready"
