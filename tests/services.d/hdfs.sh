# HDFS: a NameNode and a DataNode in one JVM. Exports HDFS_URL, and WEBHDFS_URL for reading with curl.
# shellcheck shell=bash disable=SC2154 # tests/services and its functions assign the variables.

install_maven org.apache.hadoop:hadoop-client-minicluster:3.4.1 junit:junit:4.13.2 org.slf4j:slf4j-simple:1.7.36 \
    javax.xml.bind:jaxb-api:2.3.1
free_port namenode web

unset "${!HADOOP_@}"
export HDFS_URL=hdfs://127.0.0.1:$namenode WEBHDFS_URL=http://127.0.0.1:$web/webhdfs/v1

# The mini cluster binds every port to 127.0.0.1. Closing a file need not wait for the DataNode's report.
start_server java -Xmx400m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir="$data" \
    -Djava.net.preferIPv4Stack=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dtest.build.data="$data" \
    -classpath "$classpath" org.apache.hadoop.test.MiniDFSClusterManager \
    -format -nnport "$namenode" -httpport "$web" -writeDetails "$data/ready" \
    -D dfs.namenode.file.close.num-committed-allowed=1 -D dfs.namenode.redundancy.considerLoad=false
wait_for test -e "$data/ready"
