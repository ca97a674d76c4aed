import org.apache.edgent.connectors.mqtt.MqttStreams;
import org.apache.edgent.providers.direct.DirectProvider;
import org.apache.edgent.topology.Topology;
import org.apache.edgent.topology.json.JsonFunctions;

/** The relay in Edgent. Its argument is the broker's port. */
public class Relay {
    public static void main(String[] arguments) {
        DirectProvider provider = new DirectProvider();
        Topology topology = provider.newTopology();
        MqttStreams mqtt = new MqttStreams(topology, "tcp://127.0.0.1:" + arguments[0], "edgent");
        var hot = mqtt.subscribe("in", 0)
            .map(JsonFunctions.fromString())
            .filter(reading -> reading.get("temp").getAsDouble() >= 90)
            .map(JsonFunctions.asString());
        mqtt.publish(hot, "out", 0, false);
        provider.submit(topology);
    }
}
