"""TensorBoard's event files.

Events are written here and now rather than by SummaryWriter's thread, so that a full disk is an error that
the run sees, and all of an update's scalars cost one record.
"""

import io
import os
import struct
import textwrap
import time
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import text

from icm.system.files import append

PATTERN = "events.out.tfevents.*"
_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # a record's length and that length's checksum; the data's checksum


class EventLog:
    def __init__(self, folder: Path, last_step: int) -> None:
        """Start a new file, after dropping the events past `last_step` from the earlier ones."""
        earlier = sorted(folder.glob(PATTERN))
        for path in earlier:
            _cut_after(path, last_step)
        self.path = folder / f"events.out.tfevents.{int(time.time())}.{len(earlier):04d}"
        self._write(Event(file_version="brain.Event:2"))
        # A TensorBoard that is already running has read the dropped events; this tells it to forget them. It
        # ignores a run's first such marker, so a fresh run needs one too.
        self._write(Event(step=last_step + 1, session_log=SessionLog(status=SessionLog.START)))

    def add_scalars(self, step: int, scalars: dict[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._write(Event(step=step, summary=Summary(value=values)))

    def add_text(self, step: int, tag: str, content: str) -> None:
        code_block = textwrap.indent(content, "    ")  # or TensorBoard would read the user's text as Markdown
        self._write(Event(step=step, summary=text(tag, code_block)))

    def add_gif(self, step: int, tag: str, gif: bytes) -> None:
        width, height = struct.unpack_from("<HH", gif, 6)
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=gif)
        self._write(Event(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)])))

    def _write(self, event: Event) -> None:
        event.wall_time = time.time()
        record = io.BytesIO()
        RecordWriter(record).write(event.SerializeToString())
        append(self.path, record.getvalue())


def _cut_after(path: Path, last_step: int) -> None:
    """Truncate at the first summary past `last_step`, or at a record that a crash left unfinished."""
    size, kept = path.stat().st_size, 0
    with path.open("rb") as file:
        while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES:
            (length,) = struct.unpack_from("<Q", header)
            if length == 0 or file.tell() + length + _FOOTER_BYTES > size:
                break
            try:
                event = Event.FromString(file.read(length))
            except DecodeError:
                break
            if event.HasField("summary") and (event.step > last_step or last_step == 0):
                break
            kept = file.seek(_FOOTER_BYTES, os.SEEK_CUR)
    os.truncate(path, kept)
