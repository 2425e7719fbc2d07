"""The project's .env file."""

import os

from bakeoff import files


def load() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if (path := files.root() / ".env").is_file():
        import dotenv

        with files.decoding(path):
            dotenv.load_dotenv(path, interpolate=False, encoding="utf-8-sig")
