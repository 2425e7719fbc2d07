kind: llamacpp
url: http://127.0.0.1:9931
key_env: BAKEOFF_API_KEY
