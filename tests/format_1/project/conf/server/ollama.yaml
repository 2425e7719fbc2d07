kind: ollama
url: http://ollama.invalid
key_env: BAKEOFF_API_KEY
