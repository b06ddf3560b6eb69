import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.rest.RESTServer;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;

/** Starts HBase on loopback, given the ports for ZooKeeper, the master, the region server and the REST gateway. */
final class HBaseNode {
    private static final String HOST = "127.0.0.1";

    private HBaseNode() {}

    public static void main(String[] ports) throws Exception {
        Configuration settings = HBaseConfiguration.create();
        for (String key : new String[] {
            "hbase.zookeeper.quorum", "hbase.master.hostname", "hbase.master.ipc.address",
            "hbase.unsafe.regionserver.hostname", "hbase.regionserver.ipc.address", "hbase.rest.host"
        }) {
            settings.set(key, HOST);
        }
        for (String page : new String[] {"master", "regionserver", "rest"}) {
            settings.setInt("hbase." + page + ".info.port", -1);
        }
        Map.of(
                        "hbase.zookeeper.property.clientPort", ports[0],
                        "hbase.master.port", ports[1],
                        "hbase.regionserver.port", ports[2],
                        "hbase.rest.port", ports[3],
                        "hbase.localcluster.assign.random.ports", "false",
                        // A local folder cannot sync as HDFS does.
                        "hbase.unsafe.stream.capability.enforce", "false",
                        "hbase.wal.provider", "filesystem",
                        // These only shorten the start.
                        "hbase.master.wait.on.regionservers.maxtostart", "1",
                        "hbase.regionserver.msginterval", "100")
                .forEach(settings::set);

        var zooKeeper = new MiniZooKeeperCluster(settings);
        zooKeeper.addClientPort(Integer.parseInt(ports[0]));
        zooKeeper.startup(new File("zookeeper"));
        var cluster = new LocalHBaseCluster(settings);
        cluster.startup();
        new RESTServer(settings).run();
        while (!cluster.getMaster(0).isInitialized()) {
            Thread.sleep(50);
        }
        try (var connection = ConnectionFactory.createConnection(settings)) {
            connection.getAdmin().createTable(TableDescriptorBuilder.newBuilder(TableName.valueOf("profiles"))
                    .setColumnFamily(ColumnFamilyDescriptorBuilder.of("f"))
                    .build());
        }
        Files.createFile(Path.of("ready"));
    }
}
