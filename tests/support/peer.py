"""Google's Protobuf and fastavro, as the other side of the tests of those formats.

The arguments are an action, a schema's file and, for Protobuf, a message's name. Each line of the input and
of the output is JSON: a row, or bytes as an array of numbers.
"""

import io
import json
import sys
import tempfile
from decimal import Decimal
from pathlib import Path


class Protobuf:
    def __init__(self, path, name):
        import grpc_tools.protoc
        from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

        well_known = Path(grpc_tools.__file__).parent / "_proto"
        with tempfile.NamedTemporaryFile() as compiled:
            options = ["-I.", f"-I{well_known}", "--include_imports", f"-o{compiled.name}"]
            assert grpc_tools.protoc.main(["protoc", *options, path]) == 0
            files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file
        self.pool = descriptor_pool.DescriptorPool()
        for file in files:
            self.pool.Add(file)
        self.type = message_factory.GetMessageClass(self.pool.FindMessageTypeByName(name))

    def message(self, row):
        from google.protobuf.json_format import ParseDict

        return ParseDict(row, self.type(), descriptor_pool=self.pool)

    def row(self, message):
        from google.protobuf.json_format import MessageToDict

        return MessageToDict(message, preserving_proto_field_name=True, descriptor_pool=self.pool)

    def encode(self, row):
        return self.message(row).SerializeToString(deterministic=True)

    def decode(self, datum):
        return self.row(self.type.FromString(datum))

    def write(self, rows, out, _codec):
        from google.protobuf.proto import serialize_length_prefixed

        for row in rows:
            serialize_length_prefixed(self.message(row), out)

    def read(self, file):
        from google.protobuf.proto import parse_length_prefixed

        while (message := parse_length_prefixed(self.type, file)) is not None:
            yield self.row(message)


class Avro:
    def __init__(self, path):
        import fastavro

        self.library = fastavro
        self.schema = fastavro.parse_schema(json.loads(Path(path).read_text())) if path else None

    def encode(self, row):
        out = io.BytesIO()
        self.library.schemaless_writer(out, self.schema, row)
        return out.getvalue()

    def decode(self, datum):
        return self.library.schemaless_reader(io.BytesIO(datum), self.schema)

    def write(self, rows, out, codec):
        self.library.writer(out, self.schema, rows, codec=codec, sync_interval=2000)

    def read(self, file):
        return self.library.reader(file)


def typed(members):
    """Gives the values that JSON lacks: `{"decimal": "1.50"}` and `{"bytes": [255]}`."""
    match members:
        case {"decimal": digits}:
            return Decimal(digits)
        case {"bytes": numbers}:
            return bytes(numbers)
    return members


def main(action, schema, *message):
    peer = Protobuf(schema, *message) if message else Avro(schema)
    given = [json.loads(line, object_hook=typed) for line in sys.stdin]
    match action.split("-"):
        case ["encode"]:
            results = map(peer.encode, given)
        case ["decode"]:
            results = (peer.decode(bytes(datum)) for datum in given)
        case ["write", codec]:
            out = io.BytesIO()
            peer.write(given, out, codec)
            results = [out.getvalue()]
        case _:
            results = (row for file in given for row in peer.read(io.BytesIO(bytes(file))))
    for result in results:
        print(
            json.dumps(result, default=lambda value: list(value) if isinstance(value, bytes) else str(value))
        )


main(*sys.argv[1:])
