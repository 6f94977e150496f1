"""Sail, in this process, reached by one Spark Connect call for each statement."""

import os
import re
import uuid

import grpc
import pyarrow as pa
from pysail.spark import SparkConnectServer
from pyspark.sql.connect import proto


class Refused(Exception):
    """A failed statement, with Databricks's class for the error."""

    def __init__(self, error_class: str, message: str) -> None:
        super().__init__(f"[{error_class}] {message}")


class Sail:
    def __init__(self) -> None:
        # Tables here are tiny, so these only cost time.
        os.environ["SAIL_EXECUTION__DEFAULT_PARALLELISM"] = "1"
        os.environ["SAIL_PARQUET__COMPRESSION"] = "uncompressed"
        os.environ["SAIL_PARQUET__ALLOW_SINGLE_FILE_PARALLELISM"] = "false"
        self.server = SparkConnectServer("127.0.0.1", 0)
        self.server.start(background=True)
        address = f"127.0.0.1:{self.server.listening_address[1]}"
        unbounded = [("grpc.max_receive_message_length", -1)]
        channel = grpc.insecure_channel(address, options=unbounded)
        self.stub = proto.base_pb2_grpc.SparkConnectServiceStub(channel)


class Session:
    """A Spark session, which has a catalog of its own."""

    def __init__(self, sail: Sail) -> None:
        self.stub = sail.stub
        user = proto.UserContext(user_id="test")
        self.identity = {"session_id": str(uuid.uuid4()), "user_context": user}
        request = proto.ConfigRequest(**self.identity)
        request.operation.set.pairs.add(key="spark.sql.session.timeZone", value="UTC")
        request.operation.set.pairs.add(key="spark.sql.ansi.enabled", value="true")
        self.stub.Config(request)

    def sql(self, text: str) -> pa.Table:
        tables = self.batches(text)
        # A result has at least one batch, but now and then Sail ends a reply before it.
        if not tables and re.match(r"SELECT\b", text):
            tables = self.batches(text)
        return pa.concat_tables(tables) if tables else pa.table({})

    def batches(self, text: str) -> list[pa.Table]:
        request = proto.ExecutePlanRequest(**self.identity)
        request.plan.root.sql.query = text
        try:
            replies = list(self.stub.ExecutePlan(request))
        except grpc.RpcError as error:
            message = error.details()
            found = re.search(r"\[([A-Z]+_[A-Z_.]+)\]", message)
            raise Refused(found[1] if found else "SAIL_ERROR", message) from None
        streams = (reply.arrow_batch.data for reply in replies)
        return [pa.ipc.open_stream(data).read_all() for data in streams if data]
