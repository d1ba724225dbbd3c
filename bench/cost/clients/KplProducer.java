import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.List;
import java.util.concurrent.Future;
import software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider;
import software.amazon.kinesis.producer.KinesisProducer;
import software.amazon.kinesis.producer.KinesisProducerConfiguration;
import software.amazon.kinesis.producer.UserRecordResult;

/** The KPL, with its rate limit and metrics out of the way. A record counts once it is confirmed. */
public final class KplProducer {
    private static final int MOST_OUTSTANDING = 20_000;
    private static final int REPORT_EVERY = 500;

    public static void main(String[] arguments) throws Exception {
        Workload workload = new Workload();
        URI server = URI.create(workload.get("endpoint"));
        KinesisProducer producer = new KinesisProducer(new KinesisProducerConfiguration()
                .setCredentialsProvider(EnvironmentVariableCredentialsProvider.create())
                .setRegion(System.getenv("AWS_REGION"))
                .setKinesisEndpoint(server.getHost()).setKinesisPort(server.getPort())
                .setCloudwatchEndpoint(server.getHost()).setCloudwatchPort(server.getPort())
                .setStsEndpoint(server.getHost()).setStsPort(server.getPort())
                .setVerifyCertificate(false)
                .setTempDirectory(workload.get("scratch"))
                .setMetricsLevel("none")
                .setLogLevel("error")
                .setRateLimit(1_000_000)
                .setThreadingModel("POOLED").setThreadPoolSize(8)
                .setAggregationEnabled(Boolean.parseBoolean(workload.get("aggregate"))));

        List<String> keys = Files.readAllLines(Path.of(workload.get("keys")));
        byte[] corpus = Files.readAllBytes(Path.of(workload.get("corpus")));
        int bytes = Integer.parseInt(workload.get("bytes"));
        ArrayDeque<Future<UserRecordResult>> outstanding = new ArrayDeque<>();
        for (int sent = 0; ; sent++) {
            ByteBuffer value = ByteBuffer.wrap(corpus, sent % (corpus.length / bytes) * bytes, bytes).slice();
            outstanding.add(producer.addUserRecord("bench", keys.get(sent % keys.size()), value));
            if (outstanding.size() > MOST_OUTSTANDING) {
                outstanding.remove().get();
                if (sent % REPORT_EVERY == 0) workload.done(REPORT_EVERY);
            }
        }
    }
}
