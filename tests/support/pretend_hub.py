"""A Hub on loopback."""

import threading

from fastapi import FastAPI, Request, Response


class PretendHub:
    """Serves the folders under `root`. It can cut or hold up weights, and ignore ranges."""

    def __init__(self, root):
        self.root, self.commit, self.cuts_at, self.honours_ranges = root, "c" * 40, None, True
        self.is_gated, self.starts, self.may_send = False, [], threading.Event()
        self.may_send.set()
        self.server = FastAPI()

        @self.server.get("/api/models/{maker}/{model}")
        @self.server.get("/api/models/{maker}/{model}/revision/main")
        def describe(maker: str, model: str):
            if not (folder := root / maker / model).exists():
                return Response(status_code=401, headers={"X-Error-Code": "RepoNotFound"})
            siblings = [
                {"rfilename": path.relative_to(folder).as_posix(), "size": path.stat().st_size}
                for path in folder.rglob("*.*")
            ]
            return {"id": f"{maker}/{model}", "sha": self.commit, "siblings": siblings}

        @self.server.get("/{maker}/{model}/resolve/{revision}/{name:path}")
        def resolve(request: Request, maker: str, model: str, name: str):
            if self.is_gated:
                return Response(status_code=403, headers={"X-Error-Code": "GatedRepo"})
            content, start = (root / maker / model / name).read_bytes(), 0
            if name.endswith((".safetensors", ".gguf")):
                self.may_send.wait(20)
                if self.honours_ranges:
                    start = int(request.headers.get("range", "bytes=0-")[6:-1])
                self.starts.append(start)
                content = content[start : None if "00001-of" in name else self.cuts_at]
            return Response(content, 206 if start else 200)
