"""A chat server that answers at once, so that only a client's own time is left to measure."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = ("world", "yes", "sports", "business", "science", "no")
TOKENS = [{"token": word, "logprob": -1.0 - n, "bytes": None} for n, word in enumerate(WORDS)]
CHOICE = {
    "index": 0,
    "message": {"role": "assistant", "content": "world"},
    "finish_reason": "stop",
    "logprobs": {"content": [TOKENS[0] | {"top_logprobs": TOKENS}]},
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.reply({"data": [{"id": f"m{n}", "owned_by": "benchmark"} for n in range(30)]})

    def do_POST(self):
        size = int(self.headers["content-length"])
        model = json.loads(self.rfile.read(size))["model"]
        usage = {"prompt_tokens": size // 4, "completion_tokens": 1, "total_tokens": size // 4 + 1}
        usage["prompt_tokens_details"] = {"cached_tokens": 0}
        about = {"id": "1", "object": "chat.completion", "created": 1, "model": model}
        self.reply({**about, "choices": [CHOICE], "usage": usage})

    def reply(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
