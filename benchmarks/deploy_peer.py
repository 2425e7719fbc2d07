"""The script that a user would write instead: sentence-transformers, scikit-learn and FastAPI.

python deploy_peer.py fit TRAIN | time TEST | one TEXT | serve PORT
"""

import csv
import json
import pickle
import sys
import time
from pathlib import Path

from sentence_transformers import SentenceTransformer

ENCODER = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
HEAD = Path("head.pickle")
SINGLY = 500


def read(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["category"] for row in rows]


def decider():
    head = pickle.loads(HEAD.read_bytes())

    def decide(texts):
        found = head.predict_proba(ENCODER.encode(texts))
        return [{"label": head.classes_[p.argmax()], "probability": float(p.max())} for p in found]

    return decide


def fit(path):
    from sklearn.linear_model import LogisticRegression

    texts, labels = read(path)
    head = LogisticRegression(C=20, max_iter=1000).fit(ENCODER.encode(texts), labels)
    HEAD.write_bytes(pickle.dumps(head))


def timed(path):
    decide, (texts, labels) = decider(), read(path)
    decide(texts[:64])
    start = time.perf_counter()
    answers = decide(texts)
    middle = time.perf_counter()
    for text in (singly := texts[:: len(texts) // SINGLY]):
        decide([text])
    rates = len(texts) / (middle - start), len(singly) / (time.perf_counter() - middle)
    right = sum(answer["label"] == label for answer, label in zip(answers, labels, strict=True))
    print(json.dumps([*rates, right / len(texts)]))


def serve(port):
    import uvicorn
    from fastapi import FastAPI

    app, decide = FastAPI(), decider()
    app.get("/health")(lambda: "ok")

    @app.post("/v1/decide")
    def route(body: dict[str, str]):
        return decide([body["text"]])[0]

    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="error")


if __name__ == "__main__":
    parts = {"fit": fit, "time": timed, "one": lambda t: print(decider()([t])), "serve": serve}
    parts[sys.argv[1]](sys.argv[2])
