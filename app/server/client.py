"""The other end of a request. A client's leaving is the last of its messages, so someone must keep reading them."""

import asyncio

from starlette.types import Message, Receive

LEFT: Message = {"type": "http.disconnect"}


class Client:
    def __init__(self, receive: Receive) -> None:
        self.has_left = False
        self.read_ahead_bytes = 0  # Of the body, beyond the piece that the route takes next.
        self._unread: asyncio.Queue[Message] = asyncio.Queue()
        self._unread_bytes = 0
        self._was_read = asyncio.Event()
        self._listener = asyncio.create_task(self._listen(receive))

    async def receive(self) -> Message:
        """In place of the server's own."""
        if self.has_left:
            return LEFT
        message = await self._unread.get()
        self._unread_bytes -= len(message.get("body", b""))
        self._was_read.set()
        return message

    def close(self) -> None:
        self.has_left = True
        self._listener.cancel()

    async def _listen(self, receive: Receive) -> None:
        try:
            while (message := await receive())["type"] != LEFT["type"]:
                self._unread.put_nowait(message)
                self._unread_bytes += len(message.get("body", b""))
                while self._unread_bytes > self.read_ahead_bytes:
                    self._was_read.clear()
                    await self._was_read.wait()
        finally:
            self.has_left = True
            self._unread.put_nowait(LEFT)
