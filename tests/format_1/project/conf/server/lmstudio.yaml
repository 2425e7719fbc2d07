kind: lmstudio
url: http://127.0.0.1:1234
key_env: BAKEOFF_API_KEY
