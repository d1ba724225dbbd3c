"""kcl-rs, polling as often as it allows."""

import json
import os

from kcl_rs import RecordProcessorBase, Scheduler

workload = json.loads(os.environ["WORKLOAD"])
progress = open(workload["progress"], "ab", buffering=0)


class Processor(RecordProcessorBase):
    def process_records(self, batch):
        records = batch.records
        for record in records:
            record.partition_key
            record.data
        progress.write(b"%d\n" % len(records))

    def ignore(self, _):
        pass

    initialize = lease_lost = shard_ended = shutdown_requested = ignore


Scheduler(
    stream_name="bench",
    application_name=workload["app"],
    record_processor_factory=Processor,
    region=os.environ["AWS_REGION"],
    access_key_id=os.environ["AWS_ACCESS_KEY_ID"],
    secret_access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
    endpoint_url=workload["endpoint"],
    initial_position="TRIM_HORIZON",
    retrieval_mode="POLLING",
    idle_time_between_reads_millis=200,
    shard_sync_interval_millis=1000,
).run()
