"""A scripted model server. It plays one dialect, and whatever faults a test asks for.

It answers "What colour is it?" and its kin from the words in the TARGET section, so a test knows
every right answer.
"""

import json
import math
import os
import re
import socket
import threading
import time
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OWNERS = {
    "llamacpp": "llamacpp",
    "ollama": "library",
    "lmstudio": "organization_owner",
    "vllm": "vllm",
    "sglang": "sglang",
    "omlx": "omlx",
    "generic": "someone",
}
CAPS = {"ollama": 20, "vllm": 20, "mlx_lm": 11, "omlx": 0, "lmstudio": 0, "generic": 20}


class Raw:
    """A reply exactly as given. `body` may be a generator of bytes."""

    def __init__(self, status=200, body=b"", headers=None):
        self.status, self.body, self.headers = status, body, headers or {}


def rendered(messages):
    return "".join(f"<{m['role']}>{m['content']}</>" for m in messages) + "<assistant>"


def messages_of(request):
    """Also those in a raw prompt."""
    if not isinstance(request.get("prompt"), str):
        return request.get("messages", [])
    turns = re.findall(r"<(system|user|assistant)>(.*?)(?:</>|\Z)", request["prompt"], re.DOTALL)
    return [{"role": role, "content": content} for role, content in turns if content]


def text_of(request):
    return request.get("state") or "\n".join(m["content"] for m in messages_of(request))


def target_of(request):
    """The last, since examples come before it."""
    found = re.findall(r"TARGET:\n(.*?)\nEND TARGET", text_of(request), re.DOTALL)
    return found[-1] if found else ""


def is_measured(request):
    """Not the artificial example, and not a test of the window, which asks for nothing."""
    asks = any(key in request for key in ("logprobs", "response_format", "questions"))
    return asks and "side door" not in target_of(request)


def pieces(text):
    return re.findall(r" ?[^\W\d_]+| ?\S", text)


class FakeServer:
    def __init__(self, kind="generic", models=("alpha", "beta"), **settings):
        self.kind, self.models = kind, list(models)
        self.key = self.window = self.script = None
        self.digest = "d1"
        self.top_logprobs = CAPS.get(kind, 10_000)
        self.cuts = kind == "ollama"
        self.prefill = kind in ("llamacpp", "vllm", "sglang")
        self.systemone = kind in ("systemone", "vllm")
        self.delay = 0
        self.renders = False  # whether it shows its prompts, as later releases of Ollama do
        self.adds_bos = False  # to a raw prompt, although its template has one too
        self.cache = None  # a list of the prompts that it has read, to keep them all
        self.reports_cache, self.word_s = False, 0  # the time for each word that is not cached
        self.error_rate = {}  # model: the share of rows that it gets wrong
        self.rates = (100_000, 20_000)  # prompt and generated tokens a second
        self.chunk, self.timings = 1, False
        vars(self).update(settings)
        self.requests, self.headers = [], []
        self.port = 0
        self._placeholder = None
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def measured(self):
        return [request for request in self.requests if is_measured(request)]

    def start(self):
        self.release()
        self._http = _Listener(("127.0.0.1", self.port), _Handler)
        self._http.fake, self._http.open = self, set()
        self.port = self._http.server_port
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        # Keep the closed port ours, or another test's server could start answering on it.
        self.release()
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with suppress(OSError):
            self._placeholder.bind(("127.0.0.1", self.port))

    def release(self):
        if self._placeholder:
            self._placeholder.close()

    def get(self, path):
        entries = [{"id": name, "object": "model"} for name in self.models]
        for entry in entries:
            if self.kind in OWNERS:
                entry["owned_by"] = OWNERS[self.kind]
            if self.kind == "llamacpp":
                entry["meta"] = {"n_ctx": self.window, "size": self.digest, "n_params": 10**8}
            if self.kind in ("vllm", "sglang", "omlx"):
                entry["max_model_len"] = self.window
        tags = [
            {"name": name, "digest": self.digest, "details": {"quantization_level": "Q4_0"}}
            for name in self.models
        ]
        loaded = [{"config": {"context_length": self.window}}]
        native = [
            {"key": name, "quantization": {"name": "Q4_0"}, "loaded_instances": loaded}
            for name in self.models
        ]
        routes = {
            "llamacpp": {"/props": {"build_info": "b7-abc", "model_ftype": "Q4_0"}},
            "ollama": {
                "/api/version": {"version": "0.7"},
                "/api/tags": {"models": tags},
                "/api/ps": {"models": [tag | {"context_length": self.window} for tag in tags]},
            },
            "lmstudio": {"/api/v1/models": {"models": native}},
            "vllm": {"/version": {"version": "0.7"}},
            "sglang": {
                "/server_info": {"version": "0.7", "api_key": self.key},
                "/model_info": {"model_path": "org/model", "weight_version": self.digest},
            },
            "omlx": {"/api/status": {"version": "0.7"}},
            "mlx_lm": {"/health": {"status": "ok"}},
            "systemone": {"/v1/models": {"models": [{"name": name} for name in self.models]}},
        }
        return {"/v1/models": {"data": entries}, **routes.get(self.kind, {})}.get(path, Raw(404))

    def post(self, path, request):
        self.requests.append(request)
        if self.delay:
            time.sleep(self.delay)
        if path == "/v1/systemone":
            reply = self._systemone(request) if self.systemone else Raw(404)
        elif request.get("stream"):
            reply = Raw(200, self._stream(request), {"content-type": "text/event-stream"})
        elif isinstance(request.get("prompt"), str):
            reply = self._raw(path, request)
        elif request.get("_debug_render_only") and self.renders:
            text = "<bos>" * self.adds_bos + rendered(request["messages"])
            reply = {"_debug_info": {"rendered_template": text}}
        else:
            reply = self._chat(request) if "messages" in request else {}
        changed = self.script(request, reply) if self.script else None
        return reply if changed is None else changed

    def belief(self, request, labels):
        """0.9 on the label that the target names, or on another where this model errs."""
        target = target_of(request)
        named = [
            label for label in labels if re.search(rf"(?<!\w){re.escape(label)}(?!\w)", target)
        ]
        best = max(named, key=len) if named else min(labels)
        if zlib.crc32(target.encode()) % 100 < 100 * self.error_rate.get(request["model"], 0):
            best = min(label for label in labels if label != best)
        return [0.9 if label == best else 0.1 / (len(labels) - 1) for label in labels]

    def _raw(self, path, request):
        reply = self._chat(request)
        if isinstance(reply, Raw):
            return reply
        choice, usage = reply["choices"][0], reply["usage"]
        usage["prompt_tokens"] += self.adds_bos and request["prompt"].startswith("<bos>")
        if path == "/v1/completions":
            choice["text"] = choice.pop("message")["content"]
            return reply
        assert path == "/api/generate" and request["raw"] and request["options"]["num_predict"] == 1
        return {
            "model": request["model"],
            "response": "Fine",
            "done_reason": "length",
            "prompt_eval_count": usage["prompt_tokens"],
            "logprobs": choice.get("logprobs", {}).get("content"),
        }

    def _read_prompt(self, request):
        """Take the time that its words need, less those that begin an earlier prompt."""
        if self.cache is None:
            return {}
        words = text_of(request).split()
        shared = (os.path.commonprefix([words, old]) for old in self.cache)  # noqa: RUF071
        cached = max(map(len, shared), default=0)
        self.cache.append(words)
        time.sleep(self.word_s * (len(words) - cached))
        return {"cached_tokens": min(cached, len(words) - 1)} if self.reports_cache else {}

    def _chat(self, request):
        tokens = len(text_of(request).split())
        if self.window and tokens > self.window:
            if not self.cuts:
                return Raw(400, b'{"error": {"type": "exceed_context_size_error"}}')
            tokens = self.window // 2 + 2
        if 0 < self.top_logprobs < request.get("top_logprobs", 0):
            return Raw(400, b'{"error": "top_logprobs is too large"}')
        system = messages_of(request)[0]["content"]
        choice = {"message": {"content": "Fine."}, "finish_reason": "stop"}
        if "response_format" in request or "only the JSON" in system:
            labels = re.findall(r"^\d+\. (.*?)(?: \(.*\))?$", system, re.MULTILINE)
            values = self.belief(request, labels or ["no", "yes"])
            written = {"probabilities": values} if labels else {"probability": values[1]}
            choice["message"]["content"] = json.dumps(written)
        elif request.get("logprobs") and self.top_logprobs:
            ranked = sorted(self._next_tokens(request, system).items(), key=lambda item: -item[1])
            top = [{"token": token, "logprob": math.log(p)} for token, p in ranked]
            choice["logprobs"] = {"content": [{"top_logprobs": top[: request["top_logprobs"]]}]}
        usage = {"prompt_tokens": tokens, "completion_tokens": 1, **self._read_prompt(request)}
        return {"model": request["model"], "choices": [choice], "usage": usage}

    def _next_tokens(self, request, system):
        """Half of the first token's probability goes to labels, as with a real model."""
        if keyed := re.findall(r"^([A-J]): (.*)$", system, re.MULTILINE):
            answers = {label: key for key, line in keyed for label in line.split(" or ")}
        else:
            listed = re.search(r"abels: (.*)\.$", system, re.MULTILINE)[1]
            answers = {label: label for label in re.sub(r" \(.*?\)", "", listed).split(", ")}
        last = messages_of(request)[-1]
        said = last["content"].partition(":")[2].strip() if last["role"] == "assistant" else ""
        assert self.prefill or "prompt" in request or last["role"] == "user"
        tokens = {}
        for answer, p in zip(answers.values(), self.belief(request, list(answers)), strict=True):
            if answer.startswith(said) and (rest := pieces(answer[len(said) :])):
                tokens[rest[0]] = tokens.get(rest[0], 0) + p
        total = sum(tokens.values()) * (1 if said else 2)
        return {token: p / total for token, p in tokens.items()} | ({} if said else {"Hmm": 0.5})

    def _systemone(self, request):
        ((name, question),) = request["questions"].items()
        labels = ["no", "yes"] if question["type"] == "noul" else list(question["criteria"])
        values = self.belief(request, labels)
        keys = labels if question["type"] == "choice" else map(str, range(len(labels)))
        answer = {"probabilities": dict(zip(keys, values, strict=True)), "confidence": 0.123}
        if question["type"] == "noul":
            answer = {"noul": values[1]}
        usage = {"input_tokens": len(request["state"].split()), "output_tokens": 0}
        return {"model": "behind-the-alias", "answers": {name: answer}, "usage": usage}

    def stream_events(self, request):
        """Each event with the time, in seconds from the request, at which it is due."""
        prompt = len(request["prompt"] if "prompt" in request else text_of(request).split())
        count = request["max_tokens"]
        prompt_s, step_s = prompt / self.rates[0], 1 / self.rates[1]
        yield 0, {"model": "keepalive", "choices": [{"delta": {"content": ""}}]}
        for sent in range(0, count, self.chunk):
            size = min(self.chunk, count - sent)
            # The first token is reasoning, which must stop the clock like any other.
            part = {"delta": {"content" if sent else "reasoning": "tok " * size}}
            choice = {"text": "tok " * size} if "prompt" in request else part
            yield prompt_s + (sent + size - 1) * step_s, {"choices": [choice]}
        last = {"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": count}}
        if self.timings:
            last["timings"] = {
                "prompt_ms": prompt_s * 1e3,
                "predicted_ms": (count - 1) * step_s * 1e3,
            }
        end = prompt_s + (count - 1) * step_s
        yield end, {"choices": [{"finish_reason": "length"}]}
        yield end, last

    def _stream(self, request):
        start = time.perf_counter()
        yield b": keep-alive\n\n"
        for due, event in self.stream_events(request):
            time.sleep(max(0, start + due - time.perf_counter()))
            yield f"data: {json.dumps(event)}\n\n".encode()
        yield b"data: [DONE]\n\n"


class _Listener(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.open.add(self.connection)
        super().handle()

    def do_GET(self):
        self._respond(lambda fake: fake.get(self.path))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self._respond(lambda fake: fake.post(self.path, request))

    def _respond(self, answer):
        fake = self.server.fake
        fake.headers.append(dict(self.headers))
        given = self.headers.get("authorization")
        denied = fake.key and given != f"Bearer {fake.key}"
        reply = Raw(401, f"bad key {given}".encode()) if denied else answer(fake)
        if not isinstance(reply, Raw):
            reply = Raw(200, json.dumps(reply).encode())
        whole = isinstance(reply.body, bytes)
        self.send_response(reply.status)
        length = {"content-length": len(reply.body)} if whole else {"connection": "close"}
        for name, value in (length | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in [reply.body] if whole else reply.body:
            self.wfile.write(part)
            self.wfile.flush()
