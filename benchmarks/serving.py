"""`captrans serve` under load: its throughput against that of `captrans caption`, and its memory. Prints JSON."""

from __future__ import annotations

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import psutil

from benchmarks.processes import watch
from fairseq_captrans.cli.shared import positive
from fairseq_captrans.inference.captioner import BATCH_SIZE
from fairseq_captrans.vision.photos import find_photos

CAPTRANS = [sys.executable, "-m", "fairseq_captrans"]
ROUNDS = 10


def command_rate(model: Path, photos: list[Path], count: int) -> float:
    """Photos a second from the end of the first batch, so that loading the model counts on neither side."""
    with tempfile.TemporaryDirectory() as folder:
        for number, photo in enumerate(islice(cycle(photos), BATCH_SIZE + count)):
            # Bytes behind its end make it a new photo, so that the command finds none in its cache.
            Path(folder, f"{number}{photo.suffix}").write_bytes(photo.read_bytes() + secrets.token_bytes(8))
        log = watch([*CAPTRANS, "caption", str(model), folder, "--format", "jsonl"])
    moments = [moment for moment, line in log.lines if line.startswith("{")]
    return count / (moments[-1] - moments[BATCH_SIZE - 1])


def under_load(model: Path, photos: list[Path], clients: int, requests: int) -> tuple[float, dict[int, float]]:
    """Photos a second, and the server's resident megabytes after each tenth of the requests."""
    command, environment = [*CAPTRANS, "serve", str(model), "--port", "0"], os.environ | {"CAPTRANS_TOKEN": ""}
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            port = _port_of(server)
            _send(port, photos, clients, BATCH_SIZE)
            start, done, megabytes = time.perf_counter(), 0, {}
            for total in (requests * (number + 1) // ROUNDS for number in range(ROUNDS)):
                _send(port, list(islice(cycle(photos), done, done + len(photos))), clients, total - done)
                done, megabytes[total] = total, round(server.memory_info().rss / 1e6, 1)
            return requests / (time.perf_counter() - start), megabytes
        finally:
            server.terminate()


def _port_of(server: psutil.Popen) -> int:
    for line in server.stderr:
        if line.startswith("Listening on"):
            return int(line.rpartition(":")[2])
        print(line, end="", file=sys.stderr)
    raise RuntimeError("the server did not start")


def _send(port: int, photos: list[Path], clients: int, count: int) -> None:
    """With the plainest client, since the clients take their time from the same cores as the server."""
    boundary, remaining = secrets.token_hex(), islice(cycle(photos), count)
    head = f'--{boundary}\r\nContent-Disposition: form-data; name="photo"; filename="photo"\r\n\r\n'.encode()
    tail, headers = f"\r\n--{boundary}--\r\n".encode(), {"Content-Type": f"multipart/form-data; boundary={boundary}"}

    def client(_: int) -> None:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            for photo in remaining:
                connection.request("POST", "/caption", head + photo.read_bytes() + tail, headers)
                if "caption" not in (answer := json.load(connection.getresponse())):
                    raise RuntimeError(f"{photo}: {answer}")

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("photos", type=Path, nargs="+", metavar="PHOTO_OR_DIR", help="used again as often as needed")
    parser.add_argument("--clients", type=positive, default=16, metavar="N", help="(default: %(default)s)")
    parser.add_argument("--requests", type=positive, default=10_000, metavar="N", help="(default: %(default)s)")
    help = "photos for `captrans caption` (default: %(default)s)"
    parser.add_argument("--baseline", type=positive, default=16 * BATCH_SIZE, metavar="N", help=help)
    arguments = parser.parse_args()
    photos = [photo.path for photo in find_photos(arguments.photos)]
    if not photos:
        parser.error("no photos were found")

    baseline = command_rate(arguments.model, photos, arguments.baseline)
    rate, megabytes = under_load(arguments.model, photos, arguments.clients, arguments.requests)
    result: dict[str, Any] = {"caption_photos_per_second": baseline, "serve_photos_per_second": rate}
    print(json.dumps(result | {"ratio": rate / baseline, "megabytes_after_requests": megabytes}, indent=2))


if __name__ == "__main__":
    main()
