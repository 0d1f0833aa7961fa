"""An OpenAI-compatible server that follows a script."""

import asyncio
import json

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

KEY = "sk-very-secret"
HANG, DROP = object(), object()


def delta(text=None, reason=None, **more):
    return {"choices": [{"delta": {"content": text, **more}, "finish_reason": reason}]}


class PretendServer:
    def __init__(self):
        self.owner, self.script, self.bodies, self.endings = "vllm", [delta("Hi", "stop")], [], []
        # Returns the response that refuses a body, or None.
        self.refuse = lambda body: None
        self.server = FastAPI()

        @self.server.get("/v1/models")
        def models(request: Request):
            if request.headers.get("authorization") != f"Bearer {KEY}":
                return Response(status_code=401)
            return {"data": [{"id": "maker/big", "owned_by": self.owner, "max_model_len": 4000}]}

        @self.server.post("/v1/chat/completions")
        async def chat(request: Request):
            self.bodies.append(await request.json())
            if refusal := self.refuse(self.bodies[-1]):
                return refusal
            is_whole = isinstance(self.script, Response)
            return self.script if is_whole else StreamingResponse(self._events())

    async def _events(self):
        try:
            for step in self.script:
                if step is DROP:
                    raise ConnectionError
                await asyncio.sleep(60 if step is HANG else 0.01)
                yield f"data: {json.dumps(step)}\r\n\r\n"
        finally:
            self.endings.append("ended")
