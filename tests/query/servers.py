"""A Dask cluster and an S3 server on loopback, for the tests and for bench.many."""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

# Dask serves HTTP even with no dashboard, and by default on every interface.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
CREDENTIAL = "testing-only"


class Cluster:
    """A scheduler and workers of one thread, each a process."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.processes = []

    def start(self, *args):
        command = [sys.executable, "-m", "dask", *map(str, args), *LOOPBACK]
        with open(self.folder / f"{len(self.processes)}.log", "wb") as log:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        return self.processes[-1]

    def add_workers(self, count):
        wanted = len(self.client.nthreads()) + count
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", self.folder]
        started = [self.start("worker", self.address, *options) for _ in range(count)]
        self.client.wait_for_workers(wanted, timeout=90)
        return started


@contextmanager
def dask_cluster(workers):
    from distributed import Client

    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(folder)
        try:
            note = cluster.folder / "scheduler.json"
            cluster.scheduler = cluster.start("scheduler", "--port", 0, "--scheduler-file", note)
            wait_for(note.exists)
            with Client(scheduler_file=str(note), set_as_default=False, timeout=60) as cluster.client:
                cluster.address = cluster.client.scheduler.address
                cluster.workers = cluster.add_workers(workers)
                yield cluster
        finally:
            for process in cluster.processes:
                process.kill()
                process.wait()


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.02)


@contextmanager
def serving(application):
    """Serve a WSGI application. Gives its address, and a list that gains (method, bytes sent) for each request."""
    from werkzeug.serving import make_server

    requests = []

    def counted(environ, start_response):
        def start(status, headers, *more):
            length = next((int(value) for name, value in headers if name.lower() == "content-length"), 0)
            method = environ["REQUEST_METHOD"]
            requests.append((method, 0 if method == "HEAD" else length))
            return start_response(status, headers, *more)

        return application(environ, start)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, counted, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}", requests
    finally:
        server.shutdown()
        thread.join()


class Bucket(NamedTuple):
    client: object
    requests: list

    def put(self, path, key):
        with open(path, "rb") as file:
            self.client.put_object(Bucket="tapes", Key=key, Body=file)
        self.requests.clear()
        return f"s3://tapes/{key}"


@contextmanager
def s3_bucket(wrap=lambda application: application):
    """moto's S3 with a bucket called `tapes`. Meanwhile every s3:// URL leads there."""
    from moto.server import create_backend_app

    with serving(wrap(create_backend_app("s3"))) as (endpoint, requests), bucket_at(endpoint) as client:
        yield Bucket(client, requests)


@contextmanager
def bucket_at(endpoint):
    """A client of an S3 server that has a bucket called `tapes`. Meanwhile every s3:// URL leads there."""
    import boto3
    import fsspec
    import s3fs

    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": endpoint,
        "FSSPEC_S3_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": CREDENTIAL,
        "AWS_SECRET_ACCESS_KEY": CREDENTIAL,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.dict(fsspec.config.conf, s3={"endpoint_url": endpoint}),
    ):
        client = boto3.Session().client("s3", endpoint_url=endpoint)
        with suppress(client.exceptions.BucketAlreadyOwnedByYou):
            client.create_bucket(Bucket="tapes")
        try:
            yield client
        finally:
            s3fs.S3FileSystem.clear_instance_cache()
