import java.net.URI;
import software.amazon.awssdk.services.cloudwatch.CloudWatchAsyncClient;
import software.amazon.awssdk.services.dynamodb.DynamoDbAsyncClient;
import software.amazon.awssdk.services.kinesis.KinesisAsyncClient;
import software.amazon.awssdk.http.Protocol;
import software.amazon.awssdk.http.nio.netty.NettyNioAsyncHttpClient;
import software.amazon.kinesis.common.ConfigsBuilder;
import software.amazon.kinesis.coordinator.Scheduler;
import software.amazon.kinesis.leases.LeaseManagementConfig;
import software.amazon.kinesis.lifecycle.events.*;
import software.amazon.kinesis.metrics.NullMetricsFactory;
import software.amazon.kinesis.processor.ShardRecordProcessor;
import software.amazon.kinesis.retrieval.KinesisClientRecord;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/** The Java KCL with a processor in its own JVM, polling in CBOR as often as it allows. */
public final class KclConsumer implements ShardRecordProcessor {
    private static Workload workload;
    /** Keeps the compiler from dropping the reads. */
    private static volatile long bytesRead;

    public static void main(String[] arguments) throws Exception {
        workload = new Workload();
        URI server = URI.create(workload.get("endpoint"));
        KinesisAsyncClient kinesis = KinesisAsyncClient.builder().endpointOverride(server)
                .httpClientBuilder(NettyNioAsyncHttpClient.builder().protocol(Protocol.HTTP1_1)).build();
        ConfigsBuilder configs = new ConfigsBuilder("bench", workload.get("app"), kinesis,
                DynamoDbAsyncClient.builder().endpointOverride(server).build(),
                CloudWatchAsyncClient.builder().endpointOverride(server).build(), "worker", KclConsumer::new);

        LeaseManagementConfig leases = configs.leaseManagementConfig().failoverTimeMillis(3000);
        leases.shardSyncIntervalMillis(1000);
        // Its worker metrics would probe the instance metadata address.
        leases.workerUtilizationAwareAssignmentConfig().disableWorkerMetrics(true).workerMetricsReporterFreqInMillis(2000);
        PollingConfig polling = new PollingConfig("bench", kinesis);
        polling.idleTimeBetweenReadsInMillis(200);
        new Scheduler(configs.checkpointConfig(), configs.coordinatorConfig().parentShardPollIntervalMillis(1000), leases,
                configs.lifecycleConfig(), configs.metricsConfig().metricsFactory(new NullMetricsFactory()),
                configs.processorConfig(), configs.retrievalConfig().retrievalSpecificConfig(polling)).run();
    }

    public void processRecords(ProcessRecordsInput batch) {
        long bytes = 0;
        for (KinesisClientRecord record : batch.records()) {
            byte[] data = new byte[record.data().remaining()];
            record.data().get(data);
            bytes += record.partitionKey().length() + data.length;
        }
        bytesRead = bytes;
        workload.done(batch.records().size());
    }

    public void initialize(InitializationInput input) {}

    public void leaseLost(LeaseLostInput input) {}

    public void shardEnded(ShardEndedInput input) {}

    public void shutdownRequested(ShutdownRequestedInput input) {}
}
