"""A server that a test can stop, and start again at the same address and on the same data."""

import contextlib
from urllib.parse import urlsplit

from modules.ui.server import build_page

from ..support.servers import serving


class RestartableServer(contextlib.AbstractContextManager):
    def __init__(self, make_app, launcher, models_dir):
        self._make_app = lambda: make_app(launcher, model_dirs=(models_dir,), model="alpha")
        self._running = contextlib.ExitStack()
        self.url = "http://127.0.0.1:0"
        self.start()

    def start(self):
        self.app = self._running.enter_context(contextlib.closing(self._make_app()))
        self.app.load_first_model().result()
        page = serving(build_page(self.app), urlsplit(self.url).port)
        self.url = self._running.enter_context(page)

    def stop(self):
        self._running.close()

    def __exit__(self, *_):
        self.stop()
