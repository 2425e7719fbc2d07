kind: ollama
url: http://127.0.0.1:11434
key_env: BAKEOFF_API_KEY
