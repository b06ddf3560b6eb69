import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.ignite.Ignition;
import org.apache.ignite.configuration.CacheConfiguration;
import org.apache.ignite.configuration.ConnectorConfiguration;
import org.apache.ignite.configuration.IgniteConfiguration;
import org.apache.ignite.spi.communication.tcp.TcpCommunicationSpi;
import org.apache.ignite.spi.discovery.tcp.TcpDiscoverySpi;
import org.apache.ignite.spi.discovery.tcp.ipfinder.vm.TcpDiscoveryVmIpFinder;

/** Starts a node on loopback, given the ports for its connector, discovery and communication. */
final class IgniteNode {
    private static final String HOST = "127.0.0.1";

    private IgniteNode() {}

    public static void main(String[] ports) throws IOException {
        // The default finder would look for other nodes by multicast.
        var itself = new TcpDiscoveryVmIpFinder().setAddresses(List.of(HOST + ":" + ports[1]));
        var connector = new ConnectorConfiguration().setHost(HOST).setPort(Integer.parseInt(ports[0]));
        Ignition.start(new IgniteConfiguration()
                .setLocalHost(HOST)
                .setConnectorConfiguration(connector.setPortRange(0))
                .setClientConnectorConfiguration(null)
                .setDiscoverySpi(new TcpDiscoverySpi().setLocalPort(Integer.parseInt(ports[1])).setIpFinder(itself))
                .setCommunicationSpi(new TcpCommunicationSpi().setLocalPort(Integer.parseInt(ports[2])))
                // This cache is the connector's database 0.
                .setCacheConfiguration(new CacheConfiguration<>("redis-ignite-internal-cache-0")));
        Files.createFile(Path.of("ready"));
    }
}
