"""A processor for any version of Amazon's Python library, which notes each call in $JOURNAL."""

import json
import os

from amazon_kclpy import kcl
from amazon_kclpy.v2 import processor


class Processor(processor.RecordProcessorBase):
    def note(self, call, **more):
        with open(os.environ["JOURNAL"], "a") as journal:
            journal.write(json.dumps({"call": call, "shard": self.shard, **more}) + "\n")

    def initialize(self, given):
        self.shard = given.shard_id
        print("a line that is no part of the protocol")

    def process_records(self, given):
        for record in given.records:
            self.note("record", key=record.partition_key, data=record.binary_data.decode())

    def shutdown_requested(self, given):
        given.checkpointer.checkpoint()
        self.note("requested")

    def shutdown(self, given):
        if given.reason == "TERMINATE":
            given.checkpointer.checkpoint()
            self.note("ended")
        else:
            self.note("lost")


kcl.KCLProcess(Processor()).run()
