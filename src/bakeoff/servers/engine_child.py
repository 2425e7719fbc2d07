"""Serve one model until standard input closes, as it does however the parent ends."""

import json
import os
import sys

import xllamacpp


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    # Only our address may reach the parent's pipe; anything else could fill it.
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    params = xllamacpp.CommonParams()
    params.model.path = orders["path"]
    params.model_alias = {orders["name"]}
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [orders["key"]]
    params.ui = False
    params.endpoint_slots = False
    params.cors_origins = "localhost"
    params.verbosity = 3 if orders["verbose"] else 1
    params.cache_ram_mib = 0
    params.n_parallel = orders["slots"]
    params.n_ctx = orders["context"] * orders["slots"]
    params.n_batch = orders["batch"]
    params.n_ubatch = orders["micro_batch"]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = orders["threads"]
    params.flash_attn_type = xllamacpp.llama_flash_attn_type(-1 if orders["flash_attention"] else 0)
    if orders["gpu_index"] is None:
        params.n_gpu_layers = 0
        params.no_op_offload = True
        params.fit_params = False
    else:
        params.split_mode = xllamacpp.llama_split_mode.LLAMA_SPLIT_MODE_NONE
        params.main_gpu = orders["gpu_index"]
        # Every layer or an error: a model left partly on the CPU would pass for a GPU figure.
        params.n_gpu_layers = 9999

    server = xllamacpp.Server(params)
    print(server.listening_address, file=to_parent, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
