"""Makes the workload's spans as Phoenix's users do, with the instrumented SDK, in Phoenix's environment.

`python -m bench.phoenix_spans PROVIDER_URL FOLDER` writes OTLP requests: calls-*.pb and refusals-*.pb.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import anthropic
from openinference.instrumentation import using_session
from openinference.instrumentation.anthropic import AnthropicInstrumentor
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from bench.client import SEEDS, Call, calls_of, refusals

_SPANS_PER_REQUEST = 25


def main(provider_url: str, folder: Path) -> None:
    exporter, tracing = InMemorySpanExporter(), TracerProvider(span_limits=SpanLimits(max_attributes=100_000))
    tracing.add_span_processor(SimpleSpanProcessor(exporter))
    AnthropicInstrumentor().instrument(tracer_provider=tracing)
    client = anthropic.Anthropic(base_url=provider_url, api_key="dummy", max_retries=0)

    def record(session: str, calls: list[Call], name: str) -> None:
        for call in calls:
            with using_session(session), suppress(anthropic.BadRequestError):
                list(client.messages.create(**json.loads(call.body), extra_headers={"x-bench": call.name}))
        spans = exporter.get_finished_spans()
        exporter.clear()
        for start in range(0, len(spans), _SPANS_PER_REQUEST):
            request = encode_spans(spans[start : start + _SPANS_PER_REQUEST])
            (folder / f"{name}-{start:03}.pb").write_bytes(request.SerializeToString())

    for seed in SEEDS:
        record(f"session-{seed}", list(calls_of(seed)), f"calls-{seed}")
    record("refused", refusals(), "refusals")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
