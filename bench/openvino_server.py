#!/usr/bin/env python3
"""Serve OpenVINO GenAI's continuous batching on loopback, since it comes with no server.

This is only what chat_client.py needs: greedy, streamed chat completions that ignore end tokens.
Prefix caching is on. Run it with a Python that has openvino-genai.
"""

import argparse
import itertools
import json
import queue
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import openvino_genai as genai


@dataclass
class Job:
    prompt: Any  # a tensor of ids
    reply_tokens: int
    news: queue.SimpleQueue[list[int] | None] = field(default_factory=queue.SimpleQueue)


def run_steps(pipeline: Any, arrivals: queue.SimpleQueue[Job]) -> None:
    """Gives each job its new ids after every step, and None at its end."""
    numbers = itertools.count()
    running: list[tuple[Job, Any]] = []
    while True:
        while not running or not arrivals.empty():
            job = arrivals.get()
            config = genai.GenerationConfig(max_new_tokens=job.reply_tokens, ignore_eos=True)
            running.append((job, pipeline.add_request(next(numbers), job.prompt, config)))
        pipeline.step()
        for job, handle in list(running):
            while handle.can_read():
                for output in handle.read().values():
                    job.news.put(output.generated_ids)
            if handle.get_status() != genai.GenerationStatus.RUNNING:
                job.news.put(None)
                running.remove((job, handle))


def make_server(port: int, tokenizer: Any, arrivals: queue.SimpleQueue[Job]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def do_GET(self) -> None:  # /health and /v1/models
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"data": [{"id": "model"}]}')

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompt = tokenizer.apply_chat_template(body["messages"], add_generation_prompt=True)
            prompt_ids = tokenizer.encode(prompt, add_special_tokens=False).input_ids
            job = Job(prompt_ids, body["max_tokens"])
            arrivals.put(job)
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            ids: list[int] = []
            shown = 0
            for new_ids in iter(job.news.get, None):
                ids += new_ids
                text = tokenizer.decode(ids).rstrip("\N{REPLACEMENT CHARACTER}")
                self.send_event(choices=[{"delta": {"content": text[shown:]}}])
                shown = len(text)
            usage = {"prompt_tokens": prompt_ids.size, "completion_tokens": len(ids)}
            self.send_event(choices=[], usage=usage)

        def send_event(self, **chunk: object) -> None:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    class Server(ThreadingHTTPServer):
        request_queue_size = 128  # clients beyond the default of 5 would wait a second to retry

    return Server(("127.0.0.1", port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder from optimum-cli export openvino")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--batch", type=int, default=256, help="the most tokens in a step")
    parser.add_argument("--cache-gb", type=int, default=1)
    parser.add_argument("--properties", type=json.loads, default={}, help="the device's, as JSON")
    args = parser.parse_args()

    scheduling = genai.SchedulerConfig()
    scheduling.enable_prefix_caching = True
    scheduling.max_num_batched_tokens = args.batch
    scheduling.cache_size = args.cache_gb
    pipeline = genai.ContinuousBatchingPipeline(args.model, scheduling, "CPU", args.properties)
    arrivals: queue.SimpleQueue[Job] = queue.SimpleQueue()
    server = make_server(args.port, pipeline.get_tokenizer(), arrivals)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    run_steps(pipeline, arrivals)


if __name__ == "__main__":
    main()
