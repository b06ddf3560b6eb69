import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's own client, as the tests' witness. It answers each line of JSON with one. Bytes are a string
 * if they are UTF-8, and else an array of numbers.
 */
final class Client {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Map<String, Object> BROKERS =
            Map.of("bootstrap.servers", System.getenv("KAFKA_BROKERS"));
    private static final Admin ADMIN = Admin.create(BROKERS);
    /** Every test waits behind the request that is being served, so none may last for ever. */
    private static final Duration PATIENCE = Duration.ofMinutes(5);

    private Client() {}

    public static void main(String[] args) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            Map<String, Object> answer = new HashMap<>();
            try {
                answer.put("result", serve(JSON.readTree(line)));
            } catch (ExecutionException | RuntimeException failure) {
                answer.put("error", failure.toString());
            }
            answers.println(JSON.writeValueAsString(answer));
        }
        Runtime.getRuntime().halt(0);
    }

    private static Object serve(JsonNode request) throws Exception {
        String topic = request.path("topic").asText();
        int number = request.path("number").asInt();
        Map<String, String> config = new HashMap<>();
        request.path("config").properties().forEach(entry -> config.put(entry.getKey(), entry.getValue().asText()));
        switch (request.get("do").asText()) {
            case "create" -> {
                ADMIN.createTopics(List.of(new NewTopic(topic, number, (short) 1).configs(config))).all().get();
                ends(topic, number);
            }
            case "grow" -> {
                ADMIN.createPartitions(Map.of(topic, NewPartitions.increaseTo(number))).all().get();
                ends(topic, number);
            }
            case "trim" -> ADMIN.deleteRecords(
                    Map.of(new TopicPartition(topic, 0), RecordsToDelete.beforeOffset(number))).all().get();
            case "produce" -> {
                return produce(topic, request.get("messages"), request.path("end").asText());
            }
            case "consume" -> {
                return consume(topic);
            }
            case "group" -> {
                var offsets = ADMIN.listConsumerGroupOffsets(topic).partitionsToOffsetAndMetadata().get();
                return offsets.values().stream().mapToLong(offset -> offset.offset()).sum();
            }
            case "delete" -> ADMIN.deleteTopics(List.of(topic)).all().get();
            case "delete-group" -> ADMIN.deleteConsumerGroups(List.of(topic)).all().get();
            case "list" -> {
                return ADMIN.listTopics().names().get().stream().filter(name -> name.startsWith(topic)).toList();
            }
            default -> throw new IllegalArgumentException(request.toString());
        }
        return null;
    }

    /** The end of each partition, once each has a leader. */
    private static Map<TopicPartition, Long> ends(String topic, int partitions) throws Exception {
        Map<TopicPartition, OffsetSpec> asked = new HashMap<>();
        IntStream.range(0, partitions).forEach(at -> asked.put(new TopicPartition(topic, at), OffsetSpec.latest()));
        Instant deadline = Instant.now().plus(PATIENCE);
        while (true) {
            try {
                Map<TopicPartition, Long> ends = new HashMap<>();
                ADMIN.listOffsets(asked).all().get().forEach((partition, end) -> ends.put(partition, end.offset()));
                return ends;
            } catch (ExecutionException failure) {
                if (!(failure.getCause() instanceof RetriableException) || Instant.now().isAfter(deadline)) {
                    throw failure;
                }
                Thread.sleep(20);
            }
        }
    }

    /** Returns the partition of each message. With an {@code end} they are a transaction that ends so. */
    private static List<Integer> produce(String topic, JsonNode messages, String end) throws Exception {
        Map<String, Object> settings = new HashMap<>(BROKERS);
        if (!end.isEmpty()) {
            settings.put("transactional.id", UUID.randomUUID().toString());
        }
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            if (!end.isEmpty()) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            List<Future<RecordMetadata>> sent = new ArrayList<>();
            for (JsonNode message : messages) {
                Integer partition = JSON.treeToValue(message.get("partition"), Integer.class);
                Long time = JSON.treeToValue(message.get("timestamp"), Long.class);
                var record = new ProducerRecord<>(
                        topic, partition, time, bytes(message.path("key")), bytes(message.path("value")));
                message.path("headers").properties()
                        .forEach(header -> record.headers().add(header.getKey(), bytes(header.getValue())));
                sent.add(producer.send(record));
            }
            List<Integer> partitions = new ArrayList<>();
            for (var future : sent) {
                partitions.add(future.get().partition());
            }
            if (end.equals("commit")) {
                producer.commitTransaction();
            } else if (end.equals("abort")) {
                producer.abortTransaction();
            }
            return partitions;
        }
    }

    /** Every committed message. It waits for the transactions that are open. */
    private static List<Map<String, Object>> consume(String topic) throws Exception {
        Map<String, Object> settings = new HashMap<>(BROKERS);
        settings.putAll(Map.of("isolation.level", "read_committed", "fetch.max.wait.ms", 10, "max.poll.records", 9999));
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            var ends = ends(topic, Math.max(1, consumer.partitionsFor(topic).size()));
            consumer.assign(ends.keySet());
            consumer.seekToBeginning(ends.keySet());
            List<Map<String, Object>> messages = new ArrayList<>();
            Instant deadline = Instant.now().plus(PATIENCE);
            while (ends.entrySet().stream().anyMatch(end -> consumer.position(end.getKey()) < end.getValue())) {
                if (Instant.now().isAfter(deadline)) {
                    throw new IllegalStateException("a transaction stays open in " + topic);
                }
                consumer.poll(Duration.ofMillis(20)).forEach(record -> messages.add(describe(record)));
            }
            return messages;
        }
    }

    private static Map<String, Object> describe(ConsumerRecord<byte[], byte[]> record) {
        Map<String, Object> headers = new HashMap<>();
        record.headers().forEach(header -> headers.put(header.key(), show(header.value())));
        Map<String, Object> message = new HashMap<>(
                Map.of("partition", record.partition(), "timestamp", record.timestamp(), "headers", headers));
        message.put("offset", record.offset());
        message.put("key", show(record.key()));
        message.put("value", show(record.value()));
        return message;
    }

    private static byte[] bytes(JsonNode given) {
        if (!given.isArray()) {
            return given.isTextual() ? given.asText().getBytes(StandardCharsets.UTF_8) : null;
        }
        byte[] bytes = new byte[given.size()];
        IntStream.range(0, bytes.length).forEach(at -> bytes[at] = (byte) given.get(at).asInt());
        return bytes;
    }

    private static Object show(byte[] bytes) {
        if (bytes == null) {
            return null;
        }
        String text = new String(bytes, StandardCharsets.UTF_8);
        boolean isText = Arrays.equals(text.getBytes(StandardCharsets.UTF_8), bytes);
        return isText ? text : IntStream.range(0, bytes.length).map(at -> bytes[at] & 0xff).toArray();
    }
}
