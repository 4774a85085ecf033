"""The part of torch.npu that has streams and graphs. It notes each wait."""

import contextlib
from types import SimpleNamespace


class FakeNpu:
    class NPUGraph:
        pass

    def __init__(self):
        self.current, self.capturing, self.waits = "main", set(), []
        self._streams = {}

    def device(self, _):
        return contextlib.nullcontext()

    def current_stream(self, _):
        name = self.current
        new = SimpleNamespace(
            name=name, npu_stream=0, synchronize=lambda: self.waits.append(name)
        )
        return self._streams.setdefault(name, new)

    @contextlib.contextmanager
    def stream(self, stream):
        earlier, self.current = self.current, getattr(stream, "name", stream)
        try:
            yield
        finally:
            self.current = earlier

    @contextlib.contextmanager
    def capture(self, name):
        self.capturing.add(name)
        try:
            with self.stream(name):
                yield
        finally:
            self.capturing.remove(name)

    def is_current_stream_capturing(self):
        return self.current in self.capturing

    def synchronize(self, _):
        self.waits.append("device")
