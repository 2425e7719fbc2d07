"""Send a result to a LocalScore-compatible site that the user names."""

import time
from urllib.parse import urlsplit

import msgspec

from bakeoff.errors import BakeoffError, DataError, ServerFault
from bakeoff.servers.client import Client, origin
from bakeoff.speed.document import Document

ROUTE = "/api/results"
WAITS_S = (2, 4)
# What the site's checks want in place of a null. It reads 0 as "not measured".
_STAND_INS = {
    **dict.fromkeys(("prompt_tps_watt", "gen_tps_watt", "power_watts"), 0),
    **dict.fromkeys(("model_n_params", "ram_gb", "memory_gb"), 0),
    **dict.fromkeys(("model_quant_str", "model_params_str", "version", "commit"), "unknown"),
    **dict.fromkeys(("cpu_name", "cpu_arch", "kernel_type", "kernel_release"), "unknown"),
}


def payload(document: Document) -> Document:
    """LocalScore's blocks alone."""
    if document["bakeoff"]["short_replies"]:
        raise DataError("This cannot be submitted: some replies ended before their length.")
    if document["bakeoff"]["lower_bound"]:
        raise DataError("This cannot be submitted: replies came in blocks, which hides the rates.")
    if not document["accelerator_info"]["name"]:
        raise DataError("A server does not say which device it uses; name it with --accelerator.")

    def filled(block: Document) -> Document:
        return {key: _STAND_INS.get(key) if v is None else v for key, v in block.items()}

    blocks = ("runtime_info", "system_info", "accelerator_info", "results_summary")
    results = [filled(result) for result in document["results"]]
    return {**{name: filled(document[name]) for name in blocks}, "results": results}


def send(url: str, body: Document) -> str:
    """The link to the stored result. `url` is the site, or the whole address to post to."""
    site = origin(url).removesuffix(ROUTE)
    target = origin(url) if urlsplit(site).path and ROUTE not in url else site + ROUTE
    # No key: the user's is for a model server.
    with Client(target) as client:
        for wait_s in (*WAITS_S, None):
            try:
                reply = client.send("", msgspec.json.encode(body), timeout_s=30).body
                if isinstance(reply.get("id"), int):
                    return f"{site}/result/{reply['id']}"
                problem = "The reply held no id."
            except BakeoffError as error:
                problem = str(error)
            if wait_s:
                time.sleep(wait_s)
    raise ServerFault(f"The result could not be submitted in three attempts. {problem}")
