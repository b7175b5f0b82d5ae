import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from fairseq_captrans.web.listening import bound_socket, server_of
from fairseq_captrans.web.review import application
from fairseq_captrans.workflows.reviewing import chooser, sheet
from fairseq_captrans.workflows.reviewing.review import Assignment, Review
from tests.helpers import write_photo


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(sheet, "SECONDS_OF_QUIET", 0.01)
    monkeypatch.setattr(chooser, "SECONDS_FOR_THE_PAGE", 0)


@pytest.fixture
def photos(tmp_path):
    for number in range(10):
        write_photo(tmp_path / "photos" / f"{number}.png", number)
    return tmp_path / "photos"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mine.csv"


@pytest.fixture
def reviewing(photos, file):
    """Opens a review, and closes the one before it."""
    with ExitStack() as stack:

        def begin(**options):
            stack.close()
            usual = {"photos": photos, "file": file, "language": "de", "order": "name"}
            return stack.enter_context(Review(Assignment(**usual | options)))

        yield begin


@contextmanager
def running(review, token=None):
    server = server_of(application(review, token=token))
    with bound_socket("127.0.0.1", 0) as bound:
        bound.listen()
        thread = threading.Thread(target=server.run, args=([bound],))
        thread.start()
        try:
            with httpx.Client(
                base_url=f"http://127.0.0.1:{bound.getsockname()[1]}", trust_env=False, timeout=60
            ) as own:
                yield own
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serving(reviewing):
    with ExitStack() as stack:
        yield lambda token=None, **options: stack.enter_context(running(reviewing(**options), token))
