kind: sglang
url: http://127.0.0.1:30000
key_env: BAKEOFF_API_KEY
