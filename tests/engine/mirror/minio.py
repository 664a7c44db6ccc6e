"""MinIO on loopback, for the long runs and the benchmark. Unlike moto's, its conditional puts are atomic."""

import http.client
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager, suppress

from tests.query import servers


@contextmanager
def server():
    """Gives its host and port."""
    if not (program := shutil.which("minio")):
        raise SystemExit("This needs MinIO on the PATH. conda-forge has it as minio-server.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as folder:
        settings = {"ROOT_USER": servers.CREDENTIAL, "ROOT_PASSWORD": servers.CREDENTIAL}
        settings |= {"UPDATE": "off", "BROWSER": "off", "CALLHOME_ENABLE": "off"}
        environment = {"HOME": folder} | {f"MINIO_{name}": value for name, value in settings.items()}
        command = [program, "server", f"{folder}/data", "--address", address, "--quiet"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            try:
                servers.wait_for(lambda: _is_ready(address))
                yield address
            finally:
                process.kill()


@contextmanager
def bucket(address, wrap=lambda application: application):
    """As `servers.s3_bucket`, through a relay that counts the requests."""
    from werkzeug.wrappers import Request, Response

    @Request.application
    def relay(request):
        headers = {name: value for name, value in request.headers if name != "Expect"}
        with closing(http.client.HTTPConnection(address)) as connection:
            connection.request(request.method, request.environ["RAW_URI"], request.get_data(), headers)
            answer = connection.getresponse()
            kept = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
            return Response([answer.read()], answer.status, kept)

    with servers.serving(wrap(relay)) as (endpoint, requests), servers.bucket_at(endpoint) as client:
        yield servers.Bucket(client, requests)


def _is_ready(address):
    with suppress(OSError), closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False
